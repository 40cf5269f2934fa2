//! AWS Signature Version 4, in headers.

use std::time::SystemTime;

use crate::http::Request;
use crate::secret::{hmac_sha256, sha256_hex};
use crate::{Context, Input, Result, time};

/// An access key.
#[derive(Clone)]
pub struct Key {
    id: String,
    secret: String,
    session_token: Option<String>,
}

impl Key {
    /// A long-lived key.
    pub fn new(id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self { id: id.into(), secret: secret.into(), session_token: None }
    }

    /// A key that is good only with its session's token.
    #[must_use]
    pub fn with_session_token(self, token: impl Into<String>) -> Self {
        Self { session_token: Some(token.into()), ..self }
    }

    /// The secrets that [`Self::from_context`] needs.
    pub fn inputs() -> [Input; 2] {
        [
            Input::secret("accessKeyId", "The admin's access key ID.").required(),
            Input::secret("secretAccessKey", "The admin's secret access key.").required(),
        ]
    }

    /// The admin's key: `accessKeyId`, `secretAccessKey` and, if there is one, `sessionToken`.
    pub fn from_context(context: &Context) -> Result<Self> {
        let key = Self::new(context.required_secret("accessKeyId")?, context.required_secret("secretAccessKey")?);
        Ok(Self { session_token: context.secret("sessionToken"), ..key })
    }

    /// The access key ID.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The secret access key.
    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// Signs the request as it now is. The path is signed as S3 wants it, encoded once.
    ///
    /// To leave the body out, first set `x-amz-content-sha256` to `UNSIGNED-PAYLOAD`.
    pub fn sign(&self, request: Request, region: &str, service: &str) -> Request {
        self.sign_at(request, region, service, time::now())
    }

    fn sign_at(&self, mut request: Request, region: &str, service: &str, now: SystemTime) -> Request {
        let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let moment = time::format_utc(now.as_secs()).replace(['-', ':'], "");
        let day = moment.split('T').next().unwrap_or_default();
        let given_hash = request.headers.get("x-amz-content-sha256").cloned();
        let body_hash = given_hash.unwrap_or_else(|| sha256_hex(&request.body));
        request = request.header("x-amz-date", &moment);
        if service == "s3" {
            request = request.header("x-amz-content-sha256", &body_hash);
        }
        if let Some(token) = &self.session_token {
            request = request.header("x-amz-security-token", token);
        }

        let mut headers = request.headers.clone();
        headers.insert("host".to_owned(), request.endpoint.authority().to_owned());
        let names = headers.keys().map(String::as_str).collect::<Vec<_>>().join(";");
        let squeeze = |value: &str| value.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{}\n", squeeze(value))).collect();
        let canonical =
            [request.method.as_str(), &request.path(), &request.query_string(), &lines, &names, &body_hash].join("\n");

        let scope = [day, region, service, "aws4_request"];
        let root = format!("AWS4{}", self.secret).into_bytes();
        let key = scope.iter().fold(root, |key, part| hmac_sha256(&key, part.as_bytes()).to_vec());
        let scope = scope.join("/");
        let signed = format!("AWS4-HMAC-SHA256\n{moment}\n{scope}\n{}", sha256_hex(canonical));
        let signature = hex::encode(hmac_sha256(&key, signed.as_bytes()));
        let authorization =
            format!("AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={signature}", self.id);
        request.header("authorization", authorization)
    }
}

/// The expected signatures are the worked examples of AWS's S3 and IAM documentation. Nothing is sent.
#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::http::Method;

    fn signature(request: Request, secret: &str, service: &str, time: &str) -> String {
        let time = time.parse::<Timestamp>().unwrap().try_into().unwrap();
        let signed = Key::new("AKIDEXAMPLE", secret).sign_at(request, "us-east-1", service, time);
        signed.headers["authorization"].rsplit('=').next().unwrap().to_owned()
    }

    #[test]
    fn s3_examples() {
        let request = |method| Request::new(method, &"https://examplebucket.s3.amazonaws.com".parse().unwrap());
        let put = request(Method::Put)
            .segments(["test$file.text"])
            .header("Date", "Fri, 24 May 2013 00:00:00 GMT")
            .header("x-amz-storage-class", "REDUCED_REDUNDANCY")
            .body("Welcome to Amazon S3.");
        let lifecycle = request(Method::Get).query("lifecycle", "");
        let list = request(Method::Get).query("prefix", "J").query("max-keys", 2);
        for (request, expected) in [
            (put, "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd"),
            (lifecycle, "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"),
            (list, "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"),
        ] {
            let secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY";
            assert_eq!(signature(request, secret, "s3", "2013-05-24T00:00:00Z"), expected);
        }
    }

    #[test]
    fn iam_example() {
        let request = Request::new(Method::Get, &"https://iam.amazonaws.com".parse().unwrap())
            .query("Action", "ListUsers")
            .query("Version", "2010-05-08")
            .header("content-type", "application/x-www-form-urlencoded;  charset=utf-8 ");
        assert_eq!(
            signature(request, "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", "iam", "2015-08-30T12:36:00Z"),
            "5d672d79c15b13162d9279b0855cfba6789a8edb4c82c400e06b5924a6f2b5d7"
        );
    }
}
