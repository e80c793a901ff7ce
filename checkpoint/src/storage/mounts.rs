//! Paths that stand for others, such as Databricks' `/Volumes/...` and `dbfs:/...`.

/// The setting that lists them.
pub(super) const SETTING: &str = "tailrace.mounts";

/// Each mount point and its target, without closing slashes.
#[derive(Default)]
pub(super) struct Mounts(Vec<(String, String)>);

impl Mounts {
    /// Reads pairs such as `/Volumes=/data, dbfs:/=s3://bucket`.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut mounts = Vec::new();
        for pair in text.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let parts = pair.split_once('=').map(|(point, target)| (spelled(point.trim()), target.trim()));
            match parts {
                Some((point, target)) if is_absolute(&point) && !target.is_empty() => {
                    mounts.push((point, target.trim_end_matches('/').to_owned()));
                }
                _ => {
                    return Err(
                        "write it as pairs such as /Volumes=/data/volumes,dbfs:/=s3://bucket/dbfs".into()
                    );
                }
            }
        }
        let mounts = Self(mounts);
        // A checkpoint holds resolved paths, which must not resolve to others in turn.
        match mounts
            .0
            .iter()
            .find(|(_, target)| mounts.resolve(target).is_some() || target.starts_with("dbfs:"))
        {
            Some((_, target)) => {
                Err(format!("{target} lies below a mount point itself; name its real place"))
            }
            None => Ok(mounts),
        }
    }

    /// What a path stands for, by the longest mount point that it lies below.
    pub(super) fn resolve(&self, path: &str) -> Option<String> {
        let path = spelled(path);
        let below = self.0.iter().filter_map(|(point, target)| {
            Some((target, path.strip_prefix(point).filter(|rest| rest.is_empty() || rest.starts_with('/'))?))
        });
        below.min_by_key(|(_, rest)| rest.len()).map(|(target, rest)| format!("{target}{rest}"))
    }
}

fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || path.starts_with("dbfs:")
}

/// One spelling of what Databricks knows by several.
fn spelled(path: &str) -> String {
    let path = path.trim_end_matches('/');
    let in_dbfs = path.strip_prefix("/dbfs").filter(|rest| rest.is_empty() || rest.starts_with('/'));
    match in_dbfs.or_else(|| path.strip_prefix("dbfs:")).map(|rest| rest.trim_start_matches('/')) {
        None => path.into(),
        Some("") => "dbfs:".into(),
        Some(rest) if rest.split('/').next() == Some("Volumes") => format!("/{rest}"),
        Some(rest) => format!("dbfs:/{rest}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_mount_point_counts_in_each_of_its_spellings() {
        let mounts =
            Mounts::parse("/Volumes=/data/, /Volumes/main/raw = s3://raw, dbfs:/=gs://b/dbfs").unwrap();
        for (path, expected) in [
            ("/Volumes/main/raw/a b", Some("s3://raw/a b")),
            ("dbfs:/Volumes/main/raw", Some("s3://raw")),
            ("/Volumes/main/rawer", Some("/data/main/rawer")),
            ("dbfs:///mnt/x", Some("gs://b/dbfs/mnt/x")),
            ("/dbfs/mnt/x", Some("gs://b/dbfs/mnt/x")),
            ("/dbfsx", None),
            ("Volumes/x", None),
        ] {
            assert_eq!(mounts.resolve(path).as_deref(), expected, "{path}");
        }
    }

    #[test]
    fn a_list_that_is_malformed_or_leads_back_into_itself_is_refused() {
        for text in ["/Volumes", "/Volumes=", "data=/data", "/=/data", "/Volumes=/Volumes/disk", "/a=dbfs:/b"]
        {
            assert!(Mounts::parse(text).is_err(), "{text}");
        }
    }
}
