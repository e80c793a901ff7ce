CREATE OR REFRESH STREAMING TABLE raw_flights COMMENT 'Each row as it landed' AS
SELECT * FROM STREAM read_files('${landing}', format => 'csv', header => true, schema => '
  scheduled TIMESTAMP, carrier STRING, flight INT, tailnum STRING, origin STRING,
  dest STRING, dep_delay INT, arr_delay INT, distance INT');
