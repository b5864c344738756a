-- Turns time multiplied by a rate into money, rounded to millionths.
-- `units_per_hour` says how the time was counted: 3600 for seconds, 3600000 for milliseconds.
-- Rates are whole numbers of 1e-14 of the currency an hour (see metering/query/rates.py).
create macro cost_of(rated_time, units_per_hour) as
    millionths(rated_time, units_per_hour::hugeint * 100000000);

-- What a holding's requests cost, for `cost_of` to take in seconds. Without a price they are free.
-- The `cost` of a workload or a job is these and its GPUs, in every report, as in usage.sql.
create macro rated_cpu(seconds, millicores, rate) as
    coalesce(seconds::hugeint * millicores * rate::hugeint // 1000, 0);
create macro rated_memory(seconds, bytes, rate) as
    coalesce(seconds::hugeint * (bytes // 1024) * rate::hugeint // 1048576, 0);
-- Null where billing units have a price and are unknown.
create macro rated_billing(seconds, units, rate) as
    if(rate > 0, seconds::hugeint * units * rate::hugeint, 0);

-- Measured unit-seconds, rounded to millionths and then rated. Null if they are infinite and priced.
create macro rated_micros(unit_seconds, rate) as
    if(rate > 0, try_cast(unit_seconds * 1e6 as hugeint) * rate::hugeint, 0);

-- A sum that is unknown if any of its terms is.
create macro whole_sum(term) as if(count(term) = count(*), sum(term), null);

-- Work without a GPU is listed beside GPU work if it is a job, or if it has a price.
create macro is_listed_work(meter, kind, core_rate, memory_rate) as
    meter = 'gpu' or (meter = '' and (kind = 'job' or coalesce(core_rate, memory_rate) is not null));
