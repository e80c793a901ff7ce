//! A store's refusal may echo the request, with its session token. No error shows that part.

use object_store::path::Path;
use object_store::{Error, Result};

use super::intercept::{Access, Attempt, Interceptor};

#[derive(Debug)]
pub(super) struct WithoutEcho;

impl Interceptor for WithoutEcho {
    async fn around<T: Send>(&self, _: Access, _: &Path, attempt: Attempt<'_, '_, T>) -> Result<T> {
        attempt().await.map_err(without_echo)
    }
}

/// Keeps only the code and the message of a reply in XML.
fn without_echo(mut error: Error) -> Error {
    if let Error::Generic { source, .. }
    | Error::PermissionDenied { source, .. }
    | Error::Unauthenticated { source, .. } = &mut error
        && let Some((request, reply)) = source.to_string().split_once("<Error>")
    {
        let part = |tag: &str| Some(reply.split_once(tag)?.1.split_once('<')?.0.trim_end_matches('.'));
        let parts: Vec<_> = ["<Code>", "<Message>"].into_iter().filter_map(part).collect();
        *source = format!("{}{}", request.split("<?xml").next().unwrap_or_default(), parts.join(": ")).into();
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_keeps_its_cause_and_loses_its_token() {
        let reply = "400: <?xml?>\n<Error><Code>ExpiredToken</Code><Message>Too old.</Message><Token-0>hunter2</Token-0></Error>";
        let error = without_echo(Error::Generic { store: "S3", source: reply.into() });
        assert_eq!(error.to_string(), "Generic S3 error: 400: ExpiredToken: Too old");
    }
}
