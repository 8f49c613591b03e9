"""The block runner on Dask: one task a block, built as plain graphs so that their cost is linear in the blocks."""

from __future__ import annotations

from dataclasses import dataclass
from operator import getitem
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask
import dask.array as da
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


@dataclass(frozen=True)
class BlockTasks:
    """A block function's result for each block, not yet computed."""

    name: str
    graph: HighLevelGraph
    row_chunks: tuple[int, ...]

    @classmethod
    def of(cls, function: Callable[..., Any], arrays: Sequence[Any], spans: Sequence[slice]) -> BlockTasks:
        """Call the function on each span of the arrays' rows; the arrays may be lazy or in memory."""
        name, row_chunks = _name("block"), tuple(span.stop - span.start for span in spans)
        lazy = {
            position: array.rechunk((row_chunks, *[-1] * (array.ndim - 1)), method="tasks")
            for position, array in enumerate(arrays)
            if isinstance(array, da.Array)
        }
        # The function holds the model, so it enters the graph once and not with each task.
        model = _name("model")
        tasks: dict[Any, Any] = {model: DataNode(model, function)}
        for index, span in enumerate(spans):
            arguments = [
                TaskRef((lazy[position].name, index, *[0] * (array.ndim - 1)))
                if position in lazy
                else DataNode(None, array[span])
                for position, array in enumerate(arrays)
            ]
            tasks[name, index] = Task((name, index), _apply, TaskRef(model), *arguments)
        return cls(name, HighLevelGraph.from_collections(name, tasks, list(lazy.values())), row_chunks)

    def gather(self, n_jobs: int | None) -> list[Any]:
        """Compute every block's result."""
        name = _name("gather")
        results = List(*(TaskRef((self.name, index)) for index in range(len(self.row_chunks))))
        return self._compute(name, {name: Task(name, list, results)}, name, n_jobs)

    def reduce(self, add: Callable[[Any, Any], Any], fan_in: int, n_jobs: int | None) -> Any:
        """Add up the results from left to right in runs of `fan_in`, then those sums likewise, until one is left."""
        name, tasks = _name("add"), dict[Any, Any]()
        keys = [(self.name, index) for index in range(len(self.row_chunks))]
        while len(keys) > 1:
            runs, keys = [keys[start : start + fan_in] for start in range(0, len(keys), fan_in)], []
            for total, *others in runs:
                for other in others:
                    key = (name, len(tasks))
                    tasks[key], total = Task(key, add, TaskRef(total), TaskRef(other)), key
                keys.append(total)
        return self._compute(name, tasks, keys[0], n_jobs)

    def layer(self, position: int, n_columns: int, meta: Any) -> da.Array:
        """Return the lazy matrix of the blocks at one position of each result."""
        name = _name("layer")
        tasks = {
            (name, index, 0): Task((name, index, 0), getitem, TaskRef((self.name, index)), position)
            for index in range(len(self.row_chunks))
        }
        return da.Array(self._with(name, tasks), name, (self.row_chunks, (n_columns,)), meta=meta)

    def _with(self, name: str, tasks: dict[Any, Any]) -> HighLevelGraph:
        return HighLevelGraph({**self.graph.layers, name: tasks}, {**self.graph.dependencies, name: {self.name}})

    def _compute(self, name: str, tasks: dict[Any, Any], key: Any, n_jobs: int | None) -> Any:
        result = (
            Delayed(key, self._with(name, tasks), layer=name) if tasks else Delayed(key, self.graph, layer=self.name)
        )
        return dask.compute(result, **({} if n_jobs is None else {"num_workers": n_jobs}))[0]


def _name(step: str) -> str:
    return f"unbulk-{step}-{uuid4().hex}"


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
