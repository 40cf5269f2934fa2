//! No tenant gains a right, or keeps one that was taken away. Keys are judged by what the store lets them do.

mod limits;
mod obstruction;
mod takeover;

use kube::api::DeleteParams;
use rig::is_ready;

use crate::{features::ours, harness::*};

/// The object that read-only keys are tried on.
const REPORT: &str = "report";

impl World {
    /// A bucket that an admin made on the store, with [`REPORT`] in it.
    async fn make_admins_bucket(&self) -> Result<String> {
        let bucket = rig::unique("reports");
        self.admin().create_bucket(&bucket).await?;
        self.admin().put(&bucket, REPORT, "figures").await.map(|()| bucket)
    }

    /// Returns once the API server refuses these operations on any Secret in this namespace. It tries to delete `secret`.
    pub async fn forbid_on_secrets(&self, operations: &[&str], secret: &str) -> Result<()> {
        let name = &self.app.name;
        let version = "admissionregistration.k8s.io/v1";
        let manifest =
            |kind, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let rule =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": operations, "resources": ["secrets"]});
        let namespace = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
        let policy = json!({
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": namespace},
            "validations": [{"expression": "false", "message": "Secrets stay here"}],
        });
        self.app.apply(manifest("ValidatingAdmissionPolicy", policy)).await?;
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        self.app.apply(manifest("ValidatingAdmissionPolicyBinding", binding)).await?;

        let secrets = self.app.api("Secret").await?;
        eventually("the policy to take effect", || async {
            let refusal = secrets.delete(secret, &DeleteParams::default().dry_run()).await.err();
            ensure!(
                refusal.as_ref().is_some_and(|error| error.to_string().contains("Secrets stay here")),
                "{refusal:?}"
            );
            Ok(())
        })
        .await
    }

    /// Waits until an object is ready or has a Warning, and says whether it is ready.
    async fn is_served(&self, kind: &str, name: &str) -> Result<bool> {
        eventually(&format!("{kind} {name} to be served or refused"), || async {
            let is_served = is_ready(&self.app.get(kind, name).await?);
            ensure!(is_served || !self.events("Warning", kind, name).await?.is_empty(), "it is neither");
            Ok(is_served)
        })
        .await
    }
}
