-- Grain: that of `int_hung_pieces`.
-- Reads: stored_hung_pieces
from stored_hung_pieces
order by scope_id, since_at
