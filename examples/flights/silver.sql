CREATE OR REFRESH STREAMING TABLE departures (
  CONSTRAINT is_scheduled EXPECT (day IS NOT NULL) ON VIOLATION FAIL UPDATE,
  CONSTRAINT has_departed EXPECT (dep_delay IS NOT NULL) ON VIOLATION DROP ROW,
  CONSTRAINT has_arrived EXPECT (arr_delay IS NOT NULL)
) COMMENT 'The flights that were not cancelled' AS
SELECT to_date(from_utc_timestamp(scheduled, 'America/New_York')) AS day, carrier, origin, dest, dep_delay, arr_delay
FROM STREAM raw_flights;
