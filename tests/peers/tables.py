"""All rows: those that both libraries compute, and those that both refuse."""

import table_elementwise
import table_movement
import table_networks
import table_reductions

_TABLES = (table_elementwise, table_reductions, table_movement, table_networks)

ROWS = [row for table in _TABLES for row in table.ROWS]
REFUSED = [row for table in _TABLES for row in table.REFUSED]
# Each op's first row is its most ordinary use.
TYPICAL = list({row.op: row for row in reversed(ROWS)}.values())[::-1]
