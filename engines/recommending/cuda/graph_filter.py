"""The graph filter on a GPU. Only histories go there, and only shortlists come back."""

from collections.abc import Iterator

import numpy as np

from graphmill.engines.cuda.device import Device, DeviceArray
from graphmill.engines.cuda.segments import SegmentedRows
from graphmill.engines.recommending.cuda.kernels import DEVICE_LOCK, TRANSPOSE_TILE, Kernels
from graphmill.engines.recommending.graph_filter import FilterWeights, GraphFilter
from graphmill.engines.recommending.interactions import Floats, Indices, Matrix
from graphmill.engines.recommending.shortlists import union

# A thread block selects each user's items, so a panel should about fill the multiprocessors.
_PANEL = 128


class DeviceInteractions:
    """The interactions both ways round, which filters of any weights can share."""

    def __init__(self, by_user: Matrix, by_item: Matrix, device: Device) -> None:
        self.on_host, self.kernels = (by_user, by_item), Kernels(device)
        self.by_user = SegmentedRows(by_user.indptr, by_user.indices, device)
        self.by_item = SegmentedRows(by_item.indptr, by_item.indices, device)


class CudaGraphFilter(GraphFilter):
    def __init__(self, interactions: DeviceInteractions, weights: FilterWeights) -> None:
        super().__init__(*interactions.on_host, weights)
        self._interactions, self._kernels = interactions, interactions.kernels
        self._device, self._items = self._kernels.device, interactions.by_item.rows
        self._scales = self._upload(self._user_scale), self._upload(self._item_scale)
        self._finish = self._upload(self._boost), self._upload(self._tie_break)

    def _fill_candidates(
        self, histories: Matrix, length: int, others: Indices, items: Indices, scores: Floats
    ) -> None:
        with DEVICE_LOCK:
            for users, own, start in self._device_starts(histories):
                block = self._scores(start, own.shape[0])
                items[users] = union(self._kernels.best(block, own, length), others[users])
                places = np.arange(own.shape[0])[:, None] * self._items + items[users]
                scores[users] = self._kernels.take(block, np.where(items[users] < 0, -1, places))
                del block

    def signals(self, histories: Matrix, items: Indices, hops: int) -> Floats:
        signals = np.empty((*items.shape, hops), np.float32)
        with DEVICE_LOCK:
            for users, own, start in self._device_starts(histories):
                width = own.shape[0]
                places = items[users].astype(np.int64) * width + np.arange(width)[:, None]
                panel = self._device.zeros((self._items, width), np.float32)
                self._add(start, 1.0, panel)
                for hop in range(hops):
                    self._device_hop(panel)
                    signals[users, :, hop] = self._kernels.take(panel, places)
                del panel
        return signals

    def _device_starts(
        self, histories: Matrix
    ) -> Iterator[tuple[slice, Matrix, tuple[DeviceArray, DeviceArray]]]:
        """Each panel's users, their histories, and those as places in the panel with values."""
        user_bytes = 4 * (self._interactions.by_user.rows + 2 * self._items)
        width = self._kernels.users_that_fit(user_bytes, _PANEL)
        for users, own, (items, columns), values in self._starts(histories, width):
            places = items.astype(np.int64) * own.shape[0] + columns
            yield users, own, (self._device.upload(places), self._upload(values))

    def _scores(self, start: tuple[DeviceArray, DeviceArray], users: int) -> DeviceArray:
        panel = self._device.zeros((self._items, users), np.float32)
        # Horner's rule.
        for weight in reversed(self.weights.hops):
            self._add(start, weight, panel)
            self._device_hop(panel)
        scores = self._device.empty((users, self._items), np.float32)
        arguments = panel, self._items, users, *self._finish, scores
        self._kernels.per_tile("transpose", TRANSPOSE_TILE, (users, self._items), *arguments)
        return scores

    def _add(
        self, start: tuple[DeviceArray, DeviceArray], weight: float, panel: DeviceArray
    ) -> None:
        count = len(start[0])
        self._kernels.per_entry("add_at", count, *start, count, weight, panel)

    def _device_hop(self, at_items: DeviceArray) -> None:
        by_user, by_item = self._interactions.by_user, self._interactions.by_item
        at_users = self._device.empty((by_user.rows, at_items.shape[1]), np.float32)
        self._sum_rows(by_user, self._scales[0], at_items, at_users)
        self._sum_rows(by_item, self._scales[1], at_users, at_items)

    def _sum_rows(
        self, pattern: SegmentedRows, scale: DeviceArray, panel: DeviceArray, out: DeviceArray
    ) -> None:
        launch, width = self._kernels.per_entry, panel.shape[1]
        parts = self._device.empty((pattern.segments, width), np.float32)
        launch("sum_segments", pattern.segments * width, *pattern.by_segment, width, panel, parts)
        launch("sum_rows", pattern.rows * width, *pattern.by_row, width, panel, parts, scale, out)

    def _upload(self, values: Floats) -> DeviceArray:
        return self._device.upload(values.astype(np.float32, copy=False))
