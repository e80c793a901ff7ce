CREATE OR REFRESH MATERIALIZED VIEW daily_delays AS
SELECT day, origin, count(*) AS flights, avg(dep_delay) AS mean_delay, max(dep_delay) AS worst_delay
FROM departures GROUP BY day, origin;

CREATE OR REFRESH MATERIALIZED VIEW worst_days AS
SELECT origin, day, mean_delay FROM daily_delays
QUALIFY row_number() OVER (PARTITION BY origin ORDER BY mean_delay DESC, day) <= 3;
