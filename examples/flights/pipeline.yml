# Bronze, silver and gold over a year of flights from New York. It reads CSV files with a header from `landing`.
name: flights
configuration:
  landing: flights
libraries:
  - glob:
      include: "*.sql"
