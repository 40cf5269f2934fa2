//! Writing an access's Secrets and ConfigMap. They are owned by the access, and hold up nothing.

use base64::{Engine, prelude::BASE64_STANDARD};
use bucketwright_api::{
    Kind, Meta, Strings,
    names::{label, stored},
    record::{AccessRecordSpec, Account, Grant},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    adapter,
    item::Item,
    model::record::Record,
    naming,
    options::metadata::Metadata,
    problem::{Problem, Step, Stop},
    reconcile::{
        access::dependants::{Dependants, Existing, access_label, is_published, read_dependants},
        context::Context,
    },
    secret::{
        content::{CA_BUNDLE_KEY, Content, ENDPOINT_KEYS, is_standard_key, names_of_buckets},
        fallback::{Shaped, Shapes},
        shape::Shape,
    },
    store::calls::Store,
};

/// The labels and annotations that were added on request.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Extras {
    labels: Vec<String>,
    annotations: Vec<String>,
}

/// Answers from cached metadata alone, so an edit by hand goes unnoticed until the content has to change.
pub(crate) fn are_dependants_settled(
    cx: &Context<'_>,
    store: &Store,
    record: &Record,
    dependants: &Dependants,
    shape: &Shape,
) -> bool {
    let Some(account) = record.current() else { return false };
    dependants.places.iter().all(|(key, grant)| {
        let content = content_digest(store, &record.spec, &record.spec.grants[*grant], key.kind(), shape);
        cx.get(key).is_some_and(|found| {
            is_in_place(&found, &record.spec)
                && has_content(&found, key.kind(), account, &content)
                && !lacks_list_of_keys(&found, store, shape)
        })
    })
}

/// Repairs or updates the dependants with the key that they already hold.
pub(crate) async fn refresh_dependants(
    cx: &Context<'_>,
    store: &Store,
    record: &Record,
    dependants: &mut Dependants,
    shapes: &Shapes,
) -> Step<()> {
    let wanted = shapes.wanted().and_then(|shape| {
        let is_settled = are_dependants_settled(cx, store, record, dependants, shape);
        if is_settled { Ok(true) } else { shapes.check_class().and(shape.check()).map(|()| false) }
    });
    match wanted {
        Ok(true) => return Ok(()),
        // A faulty option leaves a Secret that works as it is.
        Err(fault) if is_published(cx, record) => return Err(fault.into()),
        _ => {}
    }
    let account = record.current().ok_or(Stop::Again)?;
    let credentials = read_dependants(cx, dependants, &record.spec).await?.credentials_of(&record.spec, account);
    let fault =
        write_dependants(cx, store, &record.spec, dependants, shapes, (account, &credentials.ok_or(Stop::Again)?))
            .await?;
    Ok(fault.map_or(Ok(()), Err)?)
}

/// Returns the fault for which a Secret got another shape than was asked for.
pub(crate) async fn write_dependants(
    cx: &Context<'_>,
    store: &Store,
    spec: &AccessRecordSpec,
    dependants: &mut Dependants,
    shapes: &Shapes,
    (account, credentials): (&Account, &Strings),
) -> Step<Option<Problem>> {
    read_dependants(cx, dependants, spec).await?;
    let mut fault = None;
    for ((key, grant), existing) in dependants.places.iter().zip(dependants.live.take().unwrap_or_default()) {
        let (kind, grant) = (key.kind(), &spec.grants[*grant]);
        let content =
            Content { record: spec, grant, credentials, expires_at: account.expires_at, ca_bundle: store.ca_bundle() };
        let last_good = existing.as_ref().and_then(|existing| existing.item.annotation(stored::SHAPE));
        let Shaped { shape, data, fault: own_fault } = shapes.render(last_good, &content.variables())?;
        fault = fault.or(own_fault);
        let data = if kind == Kind::Secret {
            secret_data(&content, &shape, data)
        } else {
            adapter::of(spec.api).config_map_keys(&content)
        };
        let digest = content_digest(store, spec, grant, kind, &shape);
        let keeps_data = existing.as_ref().is_some_and(|existing| has_content(&existing.item, kind, account, &digest));
        let is_settled =
            |found: &Existing| is_in_place(&found.item, spec) && !lacks_list_of_keys(&found.item, store, &shape);
        if keeps_data && existing.as_ref().is_some_and(is_settled) {
            continue;
        }
        let mut object = json!({"metadata": metadata(spec, &digest, existing.as_ref())});
        let extras = if kind == Kind::Secret { &shape.metadata } else { &shape.common };
        add_extras(&mut object["metadata"], extras, existing.as_ref());
        let annotations = &mut object["metadata"]["annotations"];
        if kind == Kind::Secret {
            annotations[stored::ACCOUNT] = account.name.as_str().into();
            annotations[stored::KEYS] = data.keys().map(String::as_str).collect::<Vec<_>>().join(",").into();
        }
        let good = shape.last_good_text();
        if good.is_some() || last_good.is_some() {
            annotations[stored::SHAPE] = good.into();
        }
        if !keeps_data {
            object["data"] = data_patch(kind, data, existing.as_ref(), spec);
        }
        let Some(Existing { mut item, .. }) = existing else {
            cx.create(key, object).await?;
            continue;
        };
        let pin = adapter::of(spec.api).rules().dependant_finalizer;
        object["metadata"]["finalizers"] =
            item.finalizers.iter().filter(|other| *other != pin).map(String::as_str).collect();
        cx.patch(&mut item, object).await?;
    }
    Ok(fault)
}

fn secret_data(content: &Content<'_>, shape: &Shape, mut from_templates: Strings) -> Strings {
    let ([for_all, for_s3], mut own) = (ENDPOINT_KEYS, adapter::of(content.record.api).secret_keys(content));
    if shape.has_endpoint_for_s3_alone
        && let Some(url) = own.remove(for_all)
    {
        own.insert(for_s3.to_owned(), url);
    }
    from_templates.extend(content.ca_bundle.map(|pem| (CA_BUNDLE_KEY.to_owned(), pem.to_owned())));
    from_templates.extend(names_of_buckets(content.record));
    from_templates.extend(own);
    from_templates
}

/// Covers all that a dependant is made from, except the key.
fn content_digest(store: &Store, spec: &AccessRecordSpec, grant: &Grant, kind: Kind, shape: &Shape) -> String {
    let further = names_of_buckets(spec);
    if kind == Kind::Secret && !further.is_empty() {
        naming::digest(&(&grant.details, store.ca_bundle(), shape, further))
    } else if kind == Kind::Secret {
        naming::digest(&(&grant.details, store.ca_bundle(), shape))
    } else if shape.common.is_empty() {
        naming::digest(&grant.details)
    } else {
        naming::digest(&(&grant.details, &shape.common))
    }
}

/// An earlier release did not list the keys that it wrote. Those that can go again must be listed while they are known.
fn lacks_list_of_keys(found: &Item, store: &Store, shape: &Shape) -> bool {
    found.key.kind() == Kind::Secret
        && found.annotation(stored::KEYS).is_none()
        && (shape.has_templates() || store.ca_bundle().is_some())
}

fn has_content(dependant: &Meta, kind: Kind, account: &Account, content: &str) -> bool {
    dependant.annotation(stored::CONTENT) == Some(content)
        && (kind != Kind::Secret || dependant.annotation(stored::ACCOUNT) == Some(&account.name))
}

fn is_in_place(dependant: &Meta, spec: &AccessRecordSpec) -> bool {
    let is_pinned = dependant.has_finalizer(adapter::of(spec.api).rules().dependant_finalizer);
    dependant.managed && dependant.is_owned_by(&spec.access.uid) && !is_pinned && !dependant.is_deleting()
}

fn metadata(spec: &AccessRecordSpec, content_digest: &str, existing: Option<&Existing>) -> Value {
    let (owner, mut labels) = (spec.api.access(), adapter::of(spec.api).dependant_labels(spec));
    labels[label::MANAGED] = "true".into();
    let mut metadata =
        json!({"labels": labels, "annotations": {stored::ACCESS: access_label(spec), stored::CONTENT: content_digest}});
    // A patch replaces the whole list, and others may have added to it.
    if !existing.is_some_and(|existing| existing.item.is_owned_by(&spec.access.uid)) {
        metadata["ownerReferences"] = json!([{
            "apiVersion": owner.api_version(),
            "kind": owner.name(),
            "name": spec.access.name,
            "uid": spec.access.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        }]);
    }
    metadata
}

/// Sets the labels and annotations that are asked for, and removes those that no longer are.
fn add_extras(metadata: &mut Value, wanted: &Metadata, existing: Option<&Existing>) {
    let before = existing.and_then(|existing| existing.item.annotation(stored::EXTRAS));
    let old: Extras = before.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    for (field, old, new) in
        [("labels", old.labels, &wanted.labels), ("annotations", old.annotations, &wanted.annotations)]
    {
        let Some(map) = metadata[field].as_object_mut() else { continue };
        for key in old {
            map.entry(key).or_insert(Value::Null);
        }
        map.extend(new.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
    }
    let new = Extras {
        labels: wanted.labels.keys().cloned().collect(),
        annotations: wanted.annotations.keys().cloned().collect(),
    };
    if new != Extras::default() {
        metadata["annotations"][stored::EXTRAS] = json!(new).to_string().into();
    } else if before.is_some() {
        metadata["annotations"][stored::EXTRAS] = Value::Null;
    }
}

/// Replaces the keys that we wrote. What upstream wrote is only added to at a takeover, so that applications see no change.
fn data_patch(kind: Kind, mut data: Strings, existing: Option<&Existing>, spec: &AccessRecordSpec) -> Value {
    let mut patch = serde_json::Map::new();
    match existing {
        Some(existing) if spec.generation == 0 && existing.is_unmarked() => {
            data.retain(|key, _| !existing.data.contains_key(key))
        }
        Some(existing) => {
            // Without a list, only the keys that come and go with a key or a config are known to be ours.
            let is_ours = |key: &str| {
                existing.is_listed(key).unwrap_or_else(|| kind == Kind::Secret && is_standard_key(spec.api, key))
            };
            patch.extend(existing.data.keys().filter(|key| is_ours(key)).map(|key| (key.clone(), Value::Null)));
        }
        None => {}
    }
    let encode = |value: String| if kind == Kind::Secret { BASE64_STANDARD.encode(value) } else { value };
    patch.extend(data.into_iter().map(|(key, value)| (key, encode(value).into())));
    patch.into()
}
