"""The default PRISM model, which learns how types vary and how the platforms differ (docs/methods/adaptive.md)."""
