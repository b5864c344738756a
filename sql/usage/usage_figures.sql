-- Grain: that of `usage`, with only some of its columns, so that the others are never computed.
-- Reads: usage
-- Values: wanted_columns
select columns(lambda name: list_contains(getvariable('wanted_columns'), name)) from usage
