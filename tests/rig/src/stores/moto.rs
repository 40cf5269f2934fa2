//! moto, standing in for AWS's S3 and IAM, with signatures and policies enforced.

use anyhow::Result;
use serde_json::json;

use super::{Store, xml_text};
use crate::{Issuer, Port, Process, S3, command, http};

const OIDC_PROVIDER: &str = "arn:aws:iam::123456789012:oidc-provider/oidc.example.com/id/cluster";

pub(super) async fn start() -> Result<Store> {
    let port = Port::reserve()?;
    let process = Process::spawn(
        command("moto_server")?
            .args(["--host=127.0.0.1", &format!("--port={port}")])
            .envs([("AWS_EC2_METADATA_DISABLED", "true"), ("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")]),
    )?;
    let endpoint = format!("http://{}", port.address());

    // Any key will do until enforcement is on.
    let anyone = S3::new(&endpoint, "us-east-1", "anyone", "anything");
    process.wait_until(|| anyone.iam("ListUsers", &[])).await?;
    let user = ("UserName", "admin");
    let everything =
        json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
    anyone.iam("CreateUser", &[user]).await?;
    anyone.iam("PutUserPolicy", &[user, ("PolicyName", "all"), ("PolicyDocument", &everything.to_string())]).await?;
    let key = anyone.iam("CreateAccessKey", &[user]).await?;
    let admin = S3::new(&endpoint, "us-east-1", xml_text(&key, "AccessKeyId")?, xml_text(&key, "SecretAccessKey")?);
    let issuer = ("Url", "https://oidc.example.com/id/cluster");
    let clients = [("ClientIDList.member.1", Issuer::AUDIENCE), ("ThumbprintList.member.1", &"0".repeat(40))];
    anyone.iam("CreateOpenIDConnectProvider", &[&[issuer][..], &clients].concat()).await?;
    let enforce = http()?.post(format!("{endpoint}/moto-api/reset-auth")).header("content-type", "text/plain");
    enforce.body("0").send().await?.error_for_status()?;
    // The first request loads moto's S3, which would eat into a driver's time limit.
    admin.call("GET", "", &[], "").await?;

    Ok(Store::s3("aws", &admin, (process, port)).with_config("oidcProviderArn", OIDC_PROVIDER))
}
