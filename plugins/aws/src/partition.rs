//! The separate worlds of AWS, each with its own IAM.

pub struct Partition {
    /// As in ARNs.
    pub name: &'static str,
    pub domain: &'static str,
    pub iam_url: &'static str,
    pub iam_region: &'static str,
}

impl Partition {
    pub fn of(region: &str) -> Self {
        let (name, domain, iam_url, iam_region) = if region.starts_with("cn-") {
            ("aws-cn", "amazonaws.com.cn", "https://iam.cn-north-1.amazonaws.com.cn", "cn-north-1")
        } else if region.starts_with("us-gov-") {
            ("aws-us-gov", "amazonaws.com", "https://iam.us-gov.amazonaws.com", "us-gov-west-1")
        } else if region.starts_with("eusc-") {
            ("aws-eusc", "amazonaws.eu", "https://iam.eusc-de-east-1.amazonaws.eu", "eusc-de-east-1")
        } else {
            ("aws", "amazonaws.com", "https://iam.amazonaws.com", "us-east-1")
        };
        Self { name, domain, iam_url, iam_region }
    }

    /// Whether the URL is one of this partition's own.
    pub fn has(&self, url: &str) -> bool {
        url.split('/').nth(2).is_some_and(|host| host.ends_with(&format!(".{}", self.domain)))
    }
}
