//! The queries, in Spark's SQL.
//!
//! A stream allows neither `OVER` nor `count(DISTINCT ...)`. A query that the benchmark states with those is an
//! aggregate here, and its twin keeps the benchmark's form.

use itertools::Itertools;

use super::events::{auction, bid, longest_auction, person, side_input};
use crate::cli::bench::catalog::{Benchmark, Method};
use crate::cli::bench::workload::{Scale, Sink, Workload};

const LATE: &str = "WATERMARK ts DELAY OF INTERVAL 4 SECONDS";
const DAY: &str = "date_format(ts, 'yyyy-MM-dd')";
const MINUTE: &str = "date_format(ts, 'HH:mm')";
/// The bids that the reports count: all, and those in three bands of price.
const BANDS: [(&str, &str); 4] = [
    ("total", ""),
    ("rank1", "FILTER (WHERE price < 10000)"),
    ("rank2", "FILTER (WHERE price >= 10000 AND price < 1000000)"),
    ("rank3", "FILTER (WHERE price >= 1000000)"),
];

pub(in crate::cli::bench) fn benchmarks(scale: Scale) -> Vec<Benchmark> {
    let of_bids = |query: &str| Ok(Workload::new([bid(scale)], query));
    let queries = [
        ("Pass through", of_bids("SELECT auction, bidder, price, ts, extra FROM STREAM bid")),
        (
            "Currency conversion",
            of_bids("SELECT auction, bidder, 0.908 * price AS price, ts, extra FROM STREAM bid"),
        ),
        ("Selection", of_bids("SELECT auction, price FROM STREAM bid WHERE auction % 123 = 0")),
        ("Local item suggestion", Ok(local_items(scale))),
        ("Average winning price of a category, for each minute", Ok(category_prices(scale))),
        ("Hot items", Ok(hot_items(scale))),
        (
            "Average of a seller's last ten winning prices",
            Err(
                "in SQL it needs OVER, or an aggregate with no window after another, and a stream allows neither",
            ),
        ),
        ("Highest bid", Ok(highest_bids(scale))),
        ("Monitor new users", Ok(new_users(scale))),
        ("Winning bids", Ok(winning_bids(scale))),
        ("Log to partitioned files", Ok(log(scale))),
        ("User sessions", Ok(sessions(scale))),
        ("Processing-time windows", Ok(by_processing_time(scale))),
        ("Join with a static table", Ok(enriched(scale))),
        ("Calculation", Ok(calculation(scale))),
        ("Bidding statistics", Ok(distinct_report(scale, &format!("{DAY} AS day"), DAY))),
        (
            "Channel statistics",
            Ok(distinct_report(
                scale,
                &format!("channel, {DAY} AS day, max({MINUTE}) AS minute"),
                &format!("channel, {DAY}"),
            )),
        ),
        ("Auction statistics", Ok(auction_report(scale))),
        ("Last bid of each bidder in each auction", Ok(last_bids(scale))),
        ("Ten highest bids of each auction", Ok(top_bids(scale))),
        ("Bids with their auctions", Ok(expanded_bids(scale))),
        ("Add a channel id", Ok(channel_ids(scale))),
        ("URL directories", Ok(directories(scale))),
        ("Bids with their bidders, and the auctions that those have opened", Ok(selling_bidders(scale))),
    ];
    let numbered = queries.into_iter().enumerate().map(|(number, (about, workload))| {
        let name = format!("nexmark/q{number}");
        match workload {
            Ok(workload) => Benchmark::of_backlog(name, about, workload),
            Err(reason) => Benchmark { name, about, method: Method::Inexpressible(reason) },
        }
    });
    numbered.collect()
}

fn local_items(scale: Scale) -> Workload {
    Workload::new(
        [auction(scale), person(scale)],
        "SELECT p.name, p.city, p.state, a.id FROM STREAM auction a JOIN STREAM person p ON a.seller = p.id \
         WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')",
    )
}

/// Each auction `a` with each bid `b` that came while it was open. Only a constant bound lets a join drop its state.
fn bids_in_time(scale: Scale) -> String {
    format!(
        "STREAM auction {LATE} a JOIN STREAM bid {LATE} b \
         ON a.id = b.auction AND b.ts >= a.ts AND b.ts <= a.expires AND b.ts <= a.ts + {}",
        longest_auction(scale)
    )
}

/// The same pairs, for a twin.
const BIDS_IN_TIME: &str = "auction a JOIN bid b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires";

/// The benchmark averages over all time, but on a stream an aggregate of an aggregate needs a window.
fn category_prices(scale: Scale) -> Workload {
    let over = |pairs: &str| {
        format!(
            "SELECT window.start, category, avg(price) AS price FROM \
             (SELECT a.ts, a.category, max(b.price) AS price FROM {pairs} GROUP BY a.id, a.category, a.ts) \
             GROUP BY window(ts, '1 minute'), category"
        )
    };
    Workload {
        twin: over(BIDS_IN_TIME),
        ..Workload::new([auction(scale), bid(scale)], over(&bids_in_time(scale)))
    }
}

fn hot_items(scale: Scale) -> Workload {
    let counts = format!(
        "(SELECT window, auction, count(*) AS num FROM STREAM bid {LATE} \
         GROUP BY window(ts, '10 seconds', '2 seconds'), auction)"
    );
    Workload::new(
        [bid(scale)],
        format!(
            "SELECT c.auction, c.num FROM {counts} c \
             JOIN (SELECT window, max(num) AS most FROM {counts} GROUP BY window) m \
             ON c.window = m.window AND c.num = m.most"
        ),
    )
}

fn highest_bids(scale: Scale) -> Workload {
    Workload::new(
        [bid(scale)],
        format!(
            "SELECT b.auction, b.price, b.bidder, timestamp_micros(b.micros) AS ts, b.extra FROM \
             (SELECT window(ts, '10 seconds') AS period, auction, price, bidder, unix_micros(ts) AS micros, extra \
             FROM STREAM bid {LATE}) b \
             JOIN (SELECT window, max(price) AS highest FROM STREAM bid {LATE} GROUP BY window(ts, '10 seconds')) m \
             ON b.period = m.window AND b.price = m.highest"
        ),
    )
}

fn new_users(scale: Scale) -> Workload {
    Workload::new(
        [person(scale), auction(scale)],
        format!(
            "SELECT p.id, p.name, p.window.start FROM \
             (SELECT window, id, name FROM STREAM person {LATE} GROUP BY window(ts, '10 seconds'), id, name) p \
             JOIN (SELECT window, seller FROM STREAM auction {LATE} GROUP BY window(ts, '10 seconds'), seller) a \
             ON p.id = a.seller AND p.window = a.window"
        ),
    )
}

fn winning_bids(scale: Scale) -> Workload {
    const AUCTION: &str = "a.id, a.item_name, a.description, a.initial_bid, a.reserve, a.ts, a.expires, a.seller, a.category, a.extra";
    const BID: &str = "b.bidder, b.price, b.ts AS bid_ts, b.extra AS bid_extra";
    let query = format!(
        "SELECT * EXCEPT (winner), winner.* FROM \
         (SELECT {AUCTION}, min_by(struct({BID}), struct(-b.price, unix_micros(b.ts))) AS winner \
         FROM {} GROUP BY {AUCTION})",
        bids_in_time(scale)
    );
    let twin = format!(
        "SELECT {AUCTION}, {BID} FROM {BIDS_IN_TIME} \
         QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts) = 1"
    );
    Workload { twin, ..Workload::new([auction(scale), bid(scale)], query) }
}

fn log(scale: Scale) -> Workload {
    let query =
        format!("SELECT auction, bidder, price, ts, extra, {DAY} AS day, {MINUTE} AS minute FROM STREAM bid");
    Workload::new([bid(scale)], query).into_sink(Sink::Partitioned("day,minute"))
}

fn sessions(scale: Scale) -> Workload {
    Workload::new(
        [bid(scale)],
        format!(
            "SELECT bidder, count(*) AS bids, session_window.start, session_window.end \
             FROM STREAM bid {LATE} GROUP BY session_window(ts, '10 seconds'), bidder"
        ),
    )
}

/// The windows depend on when the batches ran, so the check is on each bidder's total.
fn by_processing_time(scale: Scale) -> Workload {
    let query = "SELECT bidder, count(*) AS bids, window.start, window.end \
                 FROM (SELECT bidder, current_timestamp() AS seen FROM STREAM bid) \
                 GROUP BY window(seen, '10 seconds'), bidder";
    Workload {
        twin: "SELECT bidder, count(*) AS bids FROM bid GROUP BY bidder".into(),
        answer: "SELECT bidder, sum(bids) AS bids FROM output GROUP BY bidder",
        ..Workload::new([bid(scale)], query).into_sink(Sink::Upsert)
    }
}

fn enriched(scale: Scale) -> Workload {
    Workload::new(
        [bid(scale), side_input()],
        "SELECT auction, bidder, price, ts, value FROM STREAM bid JOIN side_input ON auction % 10000 = key",
    )
}

fn calculation(scale: Scale) -> Workload {
    Workload::new(
        [bid(scale)],
        "SELECT auction, bidder, 0.908 * price AS price, \
         CASE WHEN hour(ts) BETWEEN 8 AND 18 THEN 'dayTime' WHEN hour(ts) IN (7, 19) THEN 'otherTime' \
         ELSE 'nightTime' END AS time_of_day, \
         ts, extra, length(extra) - length(replace(extra, 'c', '')) AS c_count \
         FROM STREAM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000",
    )
}

fn bids_by_band() -> String {
    BANDS.iter().map(|(band, filter)| format!("count(*) {filter} AS {band}_bids")).join(", ")
}

/// For each group of `keys`, the `columns`, and the bids, bidders and auctions in each band.
fn distinct_report(scale: Scale, columns: &str, keys: &str) -> Workload {
    let report = |table: &str, distinct: fn(&str, &str) -> String| {
        let counted = ["bidder", "auction"].into_iter().cartesian_product(BANDS);
        let counts = counted
            .map(|(column, (band, filter))| format!("{} AS {band}_{column}s", distinct(column, filter)))
            .join(", ");
        format!("SELECT {columns}, {}, {counts} FROM {table} GROUP BY {keys}", bids_by_band())
    };
    let query =
        report("STREAM bid", |column, filter| format!("bigint(size(collect_set({column}) {filter}))"));
    let twin = report("bid", |column, filter| format!("count(DISTINCT {column}) {filter}"));
    Workload { twin, ..Workload::new([bid(scale)], query).into_sink(Sink::Upsert) }
}

fn auction_report(scale: Scale) -> Workload {
    let query = format!(
        "SELECT auction, {DAY} AS day, {}, min(price) AS min_price, max(price) AS max_price, \
         avg(price) AS avg_price, sum(price) AS sum_price FROM STREAM bid GROUP BY auction, {DAY}",
        bids_by_band()
    );
    Workload::new([bid(scale)], query).into_sink(Sink::Upsert)
}

fn last_bids(scale: Scale) -> Workload {
    let query = "SELECT auction, bidder, latest.* FROM \
                 (SELECT auction, bidder, max_by(struct(price, channel, url, ts, extra), ts) AS latest \
                 FROM STREAM bid GROUP BY auction, bidder)";
    let twin =
        "SELECT * FROM bid QUALIFY row_number() OVER (PARTITION BY auction, bidder ORDER BY ts DESC) = 1";
    Workload { twin: twin.into(), ..Workload::new([bid(scale)], query).into_sink(Sink::Upsert) }
}

/// No aggregate keeps only the best ten, so the state holds every bid. An auction's ten are one row, with an array.
fn top_bids(scale: Scale) -> Workload {
    let query = "SELECT auction, \
                 slice(sort_array(collect_list(struct(price, ts, bidder, channel, url, extra)), false), 1, 10) AS bids \
                 FROM STREAM bid GROUP BY auction";
    let twin = "SELECT auction, price, ts, bidder, channel, url, extra, \
                row_number() OVER (PARTITION BY auction ORDER BY price DESC, ts DESC) AS place \
                FROM bid QUALIFY place <= 10";
    Workload {
        twin: twin.into(),
        answer: "SELECT auction, bid.*, above + 1 AS place FROM output LATERAL VIEW posexplode(bids) AS above, bid",
        ..Workload::new([bid(scale)], query).into_sink(Sink::Upsert)
    }
}

fn expanded_bids(scale: Scale) -> Workload {
    Workload::new(
        [bid(scale), auction(scale)],
        "SELECT b.*, a.item_name, a.description, a.initial_bid, a.reserve, a.ts AS auction_ts, a.expires, a.seller, \
         a.category, a.extra AS auction_extra \
         FROM STREAM bid b JOIN STREAM auction a ON b.auction = a.id WHERE a.category = 10",
    )
}

fn channel_ids(scale: Scale) -> Workload {
    Workload::new(
        [bid(scale)],
        "SELECT * FROM (SELECT auction, bidder, price, channel, \
         CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' \
         WHEN 'baidu' THEN '3' ELSE regexp_extract(url, '(?:^|&)channel_id=([^&]*)', 1) END AS channel_id \
         FROM STREAM bid) WHERE channel_id <> ''",
    )
}

fn directories(scale: Scale) -> Workload {
    Workload::new(
        [bid(scale)],
        "SELECT auction, bidder, price, channel, split_part(url, '/', 4) AS dir1, split_part(url, '/', 5) AS dir2, \
         split_part(url, '/', 6) AS dir3 FROM STREAM bid",
    )
}

fn selling_bidders(scale: Scale) -> Workload {
    Workload::new(
        [bid(scale), person(scale), auction(scale)],
        "SELECT b.bidder, b.price, b.channel, b.url, b.ts, b.extra, \
         p.name, p.email, p.credit_card, p.city, p.state, p.extra AS person_extra, \
         a.item_name, a.description, a.initial_bid, a.reserve, a.ts AS auction_ts, a.expires, a.category, \
         a.extra AS auction_extra \
         FROM STREAM bid b JOIN STREAM person p ON p.id = b.bidder JOIN STREAM auction a ON a.seller = b.bidder",
    )
}
