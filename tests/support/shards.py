"""Tables as `StoredRows`."""

from tfx_boost.examples.parts import PartWriter, group_sizes, list_parts
from tfx_boost.examples.shards import RowGroup, StoredRows
from tfx_boost.sharding.workers import IN_PROCESS


def stored(table, folder, workers=IN_PROCESS, part_rows=7000):
    writer, groups, stop = PartWriter(folder, "eval"), [], 0
    for start in range(0, len(table), part_rows):
        writer.write(start, table[start : start + part_rows])
    writer.close()
    for path in list_parts(folder, "eval").values():
        for index, size in enumerate(group_sizes(path)):
            groups.append(RowGroup(path, index, range(stop, stop := stop + size)))
    return StoredRows(groups, table.schema, workers)


class InMemory:
    """Without files, in shards of `step` rows."""

    def __init__(self, table, step=10**9, start=0):
        self.table, self.step, self.schema = table, step, table.schema
        self.rows = range(start, start + len(table))

    def __len__(self):
        return len(self.table)

    def map(self, function):
        starts = range(0, len(self), self.step)
        return (function(InMemory(self.table.slice(it, self.step), start=it)) for it in starts)

    def read(self, names):
        return [self.table.select(names)[:7], self.table.select(names)[7:]]
