//! The steps of `docs/upgrading.md`, from the chart of each earlier release and back to it.

use std::{fs, path::Path};

use anyhow::Result;
use rig::{ControlPlane, Host, Minio, checkout, command, run};

use crate::chart::{self, helm};

async fn apply_crds(cluster: &ControlPlane, chart: &Path) -> Result<()> {
    for folder in ["crds", "charts/cosi-v1alpha1/crds"] {
        let apply = ["apply", "--server-side", "--force-conflicts", "-f"];
        run(cluster.command("kubectl")?.args(apply).arg(chart.join(folder))).await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_earlier_release_is_upgraded_and_rolled_back() -> Result<()> {
    for release in fs::read_dir(checkout()?.join("tests/e2e/fixtures/upgrade"))? {
        let (cluster, minio) = tokio::try_join!(ControlPlane::start(""), Minio::start())?;
        let folder = rig::scratch()?;
        run(command("tar")?.arg("-xf").arg(release?.path().join("chart.tgz")).current_dir(&folder)).await?;
        let (old_chart, values) = (folder.path().join("bucketwright"), folder.path().join("values.yaml"));
        fs::write(&values, chart::example_values(&minio)?)?;
        let system = chart::restricted_namespace(&cluster, Host::NAMESPACE).await?;
        run(helm(&cluster, "install")?.arg(&old_chart).arg("--values").arg(&values)).await?;
        let pods = async || anyhow::Ok(system.get("Deployment", "bucketwright").await?["spec"]["template"].take());
        let old_pods = pods().await?;

        apply_crds(&cluster, &checkout()?.join("deploy/chart")).await?;
        chart::install(&cluster, &format!("{}\nimage: {{tag: next}}", chart::example_values(&minio)?)).await?;
        assert_ne!(pods().await?, old_pods);
        let host = Host::on(&cluster).account("bucketwright").leader_elect().start().await?;
        chart::use_example_claim(&cluster.namespace("app").await?).await?;
        host.terminate().await?;

        apply_crds(&cluster, &old_chart).await?;
        run(&mut helm(&cluster, "rollback")?).await?;
        assert_eq!(pods().await?, old_pods);
        assert!(system.get("BucketDriver", chart::DRIVER).await?["metadata"]["deletionTimestamp"].is_null());
    }
    Ok(())
}
