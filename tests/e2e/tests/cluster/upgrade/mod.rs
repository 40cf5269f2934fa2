//! Today's binary carries on from what each earlier release left, with no key changed.

mod capture;
mod fixture;
mod site;

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::Context;
use futures::future::try_join_all;
use jiff::SignedDuration;

use self::{
    fixture::{DATA, Fixture, Rights, api_name},
    site::Site,
};
use crate::harness::*;

/// How long no controller ran. Some overlaps and undo windows end within it, and the others long after.
const DOWNTIME: SignedDuration = SignedDuration::from_mins(30);

scenario!(under_the_old_crds: cosi_v1, our_cosi_v2, obc);
async fn under_the_old_crds(flavour: Flavour) -> Result<()> {
    from_each_release(flavour, "").await
}

scenario!(under_the_new_crds: cosi_v1, our_cosi_v2, obc);
async fn under_the_new_crds(flavour: Flavour) -> Result<()> {
    from_each_release(flavour, &rig::crds::ours(&[api_name(flavour.api)]).await?).await
}

async fn from_each_release(flavour: Flavour, new_crds: &str) -> Result<()> {
    let releases = fs::read_dir(fixture::releases()?)?.collect::<Result<Vec<_>, _>>()?;
    ensure!(!releases.is_empty(), "there is no fixture");
    for release in releases {
        println!("from the release {}", release.file_name().display());
        let upgraded = Upgraded::start(flavour, &release.path(), new_crds).await?;
        upgraded.wait_settled().await?;
        upgraded.check_objects_unchanged().await?;
        upgraded.check_store_unchanged().await?;
        upgraded.rotate_all().await?;
        upgraded.restore_released().await?;
        upgraded.delete_all().await?;
    }
    Ok(())
}

struct Upgraded {
    world: World,
    site: Site,
    old: Fixture,
    /// The buckets, users and policies that the release left.
    on_store: Vec<String>,
}

impl Upgraded {
    async fn start(flavour: Flavour, release: &Path, new_crds: &str) -> Result<Self> {
        let site = Site::start(flavour.api).await?;
        let plane = Plane::private(&fixture::crds(release, flavour.api)?).await?;
        let old = Fixture::load(&release.join(api_name(flavour.api)), DOWNTIME)?;
        for object in &old.objects {
            plane.plant(object).await?;
        }
        for write in &old.store_writes {
            write.repeat(&site.store.admin()?).await?;
        }
        for key in &old.facts.keys {
            assert_eq!(Rights::of(&key.at(site.back_door())).await?, key.rights, "before the upgrade: {key:?}");
        }
        let on_store = site.store.inventory().await?;

        plane.install_crds(new_crds).await?;
        let world = site.world(flavour, &plane).named(&old.facts.world).bare();
        let world = world.host(|host| host.arg("--recheck-interval=5s")).start().await?;
        Ok(Self { world, site, old, on_store })
    }

    /// Whether this names a bucket or an account whose end was due.
    fn is_due(&self, text: &str) -> bool {
        self.old.facts.due.iter().any(|name| text.contains(name))
    }

    /// The world as the tenant of this object's namespace sees it.
    fn tenant_of(&self, object: &Value) -> World {
        let mut tenant = self.world.clone();
        if let Some(namespace) = object["metadata"]["namespace"].as_str() {
            tenant.app.name = namespace.to_owned();
        }
        tenant
    }

    /// The old objects of a kind, less those of the claim that was deleted while no controller ran.
    fn staying(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.old.all(kind).filter(|object| name(object) != "leaving")
    }

    /// Waits until the host has done what was due, and has looked for each bucket in use on the store.
    async fn wait_settled(&self) -> Result<()> {
        self.world.wait_gone("leaving").await?;
        eventually("what was due to be done, and each bucket to be checked", || async {
            let (left, calls) = (self.site.store.inventory().await?, self.site.front.calls());
            ensure!(!left.iter().any(|name| self.is_due(name)), "the store has {left:?}");
            // A claim that is being deleted is not checked.
            for key in self.old.facts.keys.iter().filter(|key| !self.is_due(&key.bucket) && key.secret != "protected") {
                ensure!(calls.iter().any(|call| call.path.contains(&key.bucket)), "nothing about {}", key.bucket);
            }
            Ok(())
        })
        .await?;
        self.world.let_host_catch_up().await
    }

    async fn check_objects_unchanged(&self) -> Result<()> {
        let flavour = self.world.flavour;
        for old in self.staying("Secret").chain(self.staying("ConfigMap")) {
            let now = self.tenant_of(old).app.get(text(&old["kind"]), name(old)).await?;
            for part in ["/data", "/metadata/uid", "/metadata/labels", "/metadata/ownerReferences"] {
                assert_eq!(now.pointer(part), old.pointer(part), "{part} of {} {}", old["kind"], name(old));
            }
        }
        let warned: Vec<_> = self.old.all("Event").map(|event| &event["involvedObject"]["uid"]).collect();
        for kind in BTreeSet::from([flavour.claim_kind(), flavour.access_kind(), flavour.bucket_kind()]) {
            for old in self.staying(kind).filter(|old| !self.is_due(&old.to_string()) || kind != flavour.bucket_kind())
            {
                let tenant = self.tenant_of(old);
                let now = tenant.app.get(kind, name(old)).await?;
                assert_eq!((&now["spec"], rig::is_ready(&now)), (&old["spec"], rig::is_ready(old)), "{now}");
                let warnings = tenant.events("Warning", kind, name(old)).await?;
                assert_eq!(!warnings.is_empty(), warned.contains(&&old["metadata"]["uid"]), "{now}: {warnings:?}");
            }
        }
        Ok(())
    }

    async fn check_store_unchanged(&self) -> Result<()> {
        let mut staying = self.on_store.clone();
        staying.retain(|name| !self.is_due(name));
        assert!(staying.len() < self.on_store.len(), "the fixture has nothing that is due");
        assert_eq!(self.site.store.inventory().await?, staying);
        // That covers marks, settings and policies.
        for write in self.site.front.calls().iter().filter(|call| call.is_write()) {
            assert!(!staying.iter().any(|name| write.path.contains(name)), "{} {}", write.method, write.path);
        }
        for key in &self.old.facts.keys {
            let keys = key.at(self.site.back_door());
            if self.is_due(&key.id) {
                keys.check_revoked().await?;
            } else {
                assert_eq!(Rights::of(&keys).await?, key.rights, "{key:?}");
            }
        }
        Ok(())
    }

    /// Each new key has the rights of the old, in a Secret of the same shape.
    async fn rotate_all(&self) -> Result<()> {
        let kind = self.world.flavour.access_kind();
        // A claim that is being deleted gets no new keys.
        let accesses = self.staying(kind).filter(|access| name(access) != "protected");
        let rotations = accesses.map(async |access| {
            let (tenant, name) = (self.tenant_of(access), name(access));
            let (old, old_secret) = (tenant.keys(name).await?, tenant.app.secret(name).await?);
            tenant.set(name, "rotate", "after the upgrade").await?;
            let new = tenant.wait_new_keys(name, &old).await.with_context(|| format!("rotating {name}"))?;
            let was = self.old.facts.keys.iter().find(|key| key.id == old.id() && key.secret == name);
            let rights = was.context("the Secret held an unknown key")?.rights;
            assert_eq!((Rights::of(&new).await?, Rights::of(&old).await?), (rights, rights), "{name}");
            let secret = tenant.app.secret(name).await?;
            assert!(old_secret.keys().all(|key| secret.contains_key(key)), "{name}: {:?}", secret.keys());
            anyhow::Ok(())
        });
        try_join_all(rotations).await.map(drop)
    }

    async fn restore_released(&self) -> Result<()> {
        let world = &self.world;
        for claim in ["undoable", "retained"] {
            let path = format!("{}/{claim}", world.app.name);
            rig::run(world.plane.command(rig::binary()?)?.args(["restore", &path])).await?;
            if world.flavour.api != Api::Obc {
                world.order_access(claim, claim, &world.name, &[]).await?;
            }
            assert_eq!(world.wait_keys(claim).await?.get(DATA.0).await?, DATA.1);
        }
        Ok(())
    }

    /// Only the marks and records that the release wrote can let the host destroy its buckets.
    async fn delete_all(&self) -> Result<()> {
        let (world, flavour) = (&self.world, self.world.flavour);
        world.set("protected", "protect", None).await?;
        let kinds = format!("{},{}", flavour.access_kind(), flavour.claim_kind());
        for kinds in [&kinds, flavour.bucket_kind()] {
            world.plane.kubectl(&["delete", kinds, "--all", "-A", "--ignore-not-found", "--wait=false"]).await?;
            eventually(&format!("every {kinds} to go"), || async {
                let left = world.plane.kubectl(&["get", kinds, "-A", "--no-headers"]).await?;
                ensure!(left.is_empty(), "{left}");
                Ok(())
            })
            .await?;
        }
        world.wait_nothing_left().await?;
        let mut kept = self.old.facts.kept.clone();
        kept.sort();
        assert_eq!(self.site.store.inventory().await?, kept);
        for bucket in &kept {
            assert_eq!(world.admin().get(bucket, DATA.0).await?, DATA.1);
        }
        Ok(())
    }
}
