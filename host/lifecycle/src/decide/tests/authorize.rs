use bucketwright_api::{
    Key,
    names::option::ACCESS_MODE,
    record::{
        Mode::{self, ReadOnly, ReadWrite, WriteOnly},
        Scope,
    },
};

use super::*;
use crate::{
    decide::{authorize::*, limit::Limit},
    problem::Problem,
    reason::Reason,
};

const MODES: [Mode; 3] = [ReadWrite, ReadOnly, WriteOnly];

fn most(mode: Mode) -> Limit {
    Limit::AtMost(mode, "the class")
}

fn unknown() -> Limit {
    Limit::Unknown(Problem::new(Reason::RightsUnknown, "unknown"))
}

fn evidence(limits: &[Limit], granted: Option<Mode>) -> Evidence {
    Evidence {
        buckets: vec![BucketEvidence { limits: limits.to_vec(), granted, ..BucketEvidence::default() }],
        ..Evidence::default()
    }
}

fn ask(mode: Option<Mode>) -> Request {
    Request { modes: vec![Ok(mode)], scope: Ok(Scope::default()), fault: None }
}

/// The new key's mode or the reason why there is none, the Warning, and whether the old keys end.
fn outcome(evidence: &Evidence, request: &Request) -> String {
    let key = match authorize(evidence, request) {
        Ok(it) => {
            format!("{:?}{}", it.modes()[0], it.refusal().map(|why| format!(" but {}", why.reason)).unwrap_or_default())
        }
        Err(why) => why.reason.to_owned(),
    };
    if keys_exceed(evidence, request) { format!("{key}, old keys end") } else { key }
}

#[test]
fn a_key_gets_what_is_asked_for_within_every_limit() {
    type Row<'a> = (&'a [Limit], Option<Mode>, Option<Mode>, &'a str);
    #[rustfmt::skip]
    let table: &[Row<'_>] = &[
        // Limits                            Granted          Asked
        (&[],                                None,            None,            "ReadWrite"),
        (&[],                                None,            Some(WriteOnly), "WriteOnly"),
        (&[most(ReadOnly)],                  None,            None,            "ReadOnly"),
        (&[most(ReadWrite), most(ReadOnly)], None,            None,            "ReadOnly"),
        (&[most(ReadOnly)],                  None,            Some(ReadWrite), "ModeNotAllowed"),
        (&[most(ReadOnly), most(WriteOnly)], None,            None,            "ModeNotAllowed"),
        (&[Limit::Except(vec![ReadWrite])],  None,            Some(ReadWrite), "ModeNotAllowed"),
        (&[unknown()],                       None,            Some(ReadOnly),  "RightsUnknown"),
        (&[],                                Some(ReadOnly),  None,            "ReadWrite"),
        (&[],                                Some(ReadWrite), Some(ReadOnly),  "ReadOnly, old keys end"),
        (&[most(ReadOnly)],                  Some(ReadWrite), None,            "ReadOnly, old keys end"),
        (&[most(ReadOnly)],                  Some(ReadWrite), Some(ReadWrite), "ReadOnly but ModeNotAllowed, old keys end"),
        (&[most(ReadOnly)],                  Some(ReadOnly),  Some(ReadWrite), "ReadOnly but ModeNotAllowed"),
        (&[most(ReadOnly)],                  Some(WriteOnly), Some(WriteOnly), "ModeNotAllowed, old keys end"),
        (&[unknown()],                       Some(ReadWrite), None,            "RightsUnknown"),
        (&[unknown(), most(ReadOnly)],       Some(ReadWrite), None,            "RightsUnknown, old keys end"),
    ];
    for (limits, granted, asked, expected) in table {
        assert_eq!(outcome(&evidence(limits, *granted), &ask(*asked)), *expected, "{limits:?} {granted:?} {asked:?}");
    }
}

#[test]
fn a_fault_stops_widening_and_neither_narrowing_nor_rotation() {
    let fault = || Problem::invalid("misspelt");
    for (granted, asked, expected) in [
        (None, None, "InvalidRequest"),
        (Some(ReadOnly), None, "ReadOnly but InvalidRequest"),
        (Some(ReadWrite), None, "ReadWrite"),
        (Some(ReadWrite), Some(ReadOnly), "ReadOnly, old keys end"),
    ] {
        let of_class = Evidence { class_fault: Some(fault()), ..evidence(&[], granted) };
        assert_eq!(outcome(&of_class, &ask(asked)), expected);
        assert_eq!(outcome(&evidence(&[], granted), &Request { fault: Some(fault()), ..ask(asked) }), expected);
    }
    let unreadable = Request { modes: vec![Err(fault())], ..ask(None) };
    let narrowed = evidence(&[most(ReadOnly)], Some(ReadWrite));
    assert_eq!(outcome(&narrowed, &unreadable), "ReadOnly but InvalidRequest, old keys end");
}

#[test]
fn no_request_gets_past_a_limit() {
    let limits: Vec<_> = MODES
        .into_iter()
        .flat_map(|mode| [most(mode), Limit::Except(vec![mode])])
        .chain([Limit::Unlimited, unknown()])
        .collect();
    let maybe = || MODES.into_iter().map(Some).chain([None]);
    for pair in limits.iter().flat_map(|one| limits.iter().map(|other| [one.clone(), other.clone()])) {
        let allows = |mode| pair.iter().all(|limit| limit.allow(mode).is_ok());
        for granted in maybe() {
            for asked in maybe().map(Ok).chain([Err(Problem::invalid("unreadable"))]) {
                let (evidence, request) = (evidence(&pair, granted), Request { modes: vec![asked], ..ask(None) });
                if let Ok(authorization) = authorize(&evidence, &request) {
                    assert!(allows(authorization.modes()[0]) && !pair.contains(&unknown()), "{evidence:?} {request:?}");
                }
                if granted.is_some_and(|granted| !MODES.into_iter().any(|mode| mode.includes(granted) && allows(mode)))
                {
                    assert!(keys_exceed(&evidence, &request), "{evidence:?} {request:?}");
                }
            }
        }
    }
}

#[test]
fn the_cap_refuses_a_key_and_holds_up_no_narrowing() {
    let with = |accounts| Evidence { accounts, ..evidence(&[most(ReadOnly)], Some(ReadWrite)) };
    assert_eq!(outcome(&with(MAX_ACCOUNTS - 1), &ask(None)), "ReadOnly, old keys end");
    assert_eq!(outcome(&with(MAX_ACCOUNTS), &ask(None)), "TooManyKeys, old keys end");
}

#[test]
fn a_mode_that_the_driver_lacks_ends_a_key_only_for_a_limit() {
    let with = |limits: &[Limit], granted| Evidence { unsupported: vec![WriteOnly], ..evidence(limits, Some(granted)) };
    assert_eq!(outcome(&with(&[], ReadWrite), &ask(Some(WriteOnly))), "ReadWrite but Unsupported");
    assert_eq!(outcome(&with(&[], WriteOnly), &ask(Some(WriteOnly))), "Unsupported");
    assert_eq!(outcome(&with(&[most(WriteOnly)], ReadWrite), &ask(None)), "Unsupported, old keys end");
}

#[test]
fn an_inherited_key_is_taken_to_be_within_its_limits_and_is_kept() {
    assert_eq!(presumed_modes(&evidence(&[most(ReadOnly)], Some(ReadWrite))), [ReadOnly]);
    assert_eq!(presumed_modes(&evidence(&[unknown()], Some(ReadWrite))), [ReadWrite]);
    assert_eq!(presumed_modes(&evidence(&[most(WriteOnly)], Some(ReadOnly))), [ReadOnly]);
    let inherited = Evidence { is_inherited: true, ..evidence(&[unknown()], Some(ReadWrite)) };
    assert_eq!(outcome(&inherited, &ask(Some(ReadOnly))), "RightsUnknown");
}

#[test]
fn an_authorization_only_narrows() {
    let of = |mode| authorize(&evidence(&[], None), &ask(Some(mode))).unwrap();
    assert!(of(ReadWrite).narrowed_to(vec![ReadOnly]).is_some());
    assert!(
        of(ReadOnly).narrowed_to(vec![ReadWrite]).is_none() && of(ReadOnly).narrowed_to(vec![ReadOnly; 2]).is_none()
    );
}

#[test]
fn a_class_option_that_may_be_the_mode_is_not_no_limit() {
    for api in Api::ALL {
        for (key, value, expected) in [
            (ACCESS_MODE, "read-only", "ReadOnly"),
            (ACCESS_MODE, "ReadOnyl", "InvalidRequest"),
            ("bucketwright.io/acess-mode", "ReadOnyl", "InvalidRequest"),
            ("bucketwright.io/accessmode", "ReadOnly", "InvalidRequest"),
            ("misplaced:bucketwright.io/access-mode", "ReadOnly", "RightsUnknown"),
            ("bucketwright.io/rotate-evry", "1h", "ReadWrite"),
            ("bucketwright.io/secret-template.mode", "ro", "ReadWrite"),
        ] {
            let limit = Limit::of_options(
                &Key::global(api.access_class(), "class"),
                &[(key.into(), value.into())].into(),
                "it",
            );
            assert_eq!(outcome(&evidence(&[limit], None), &ask(None)), expected, "{key}");
        }
    }
}

#[test]
fn a_misplaced_mode_is_not_no_limit() {
    for kind in Api::ALL.into_iter().flat_map(|api| [Kind::Class(api), Kind::Bucket(api)]) {
        for (patch, expected) in [
            (json!({"metadata": {"labels": {ACCESS_MODE: "ReadOnly"}}}), "RightsUnknown"),
            (annotated("bucketwrite.io/access-mode", "ReadOnly"), "RightsUnknown"),
            (annotated("bucketwright.io/mode", "ReadOnly"), "RightsUnknown"),
            (annotated("bucketwright.io/purge", "false"), "ReadWrite"),
        ] {
            let limit = Limit::of_strays(&item(kind, "it", &patch));
            assert_eq!(outcome(&evidence(&[limit], None), &ask(None)), expected, "{kind} {patch}");
        }
    }
}

#[test]
fn a_request_is_read_alike_under_each_api() {
    let read = |api: Api, spec: Value, mode: &str| {
        let access = item(api.access(), "app", &merged(json!({"spec": spec}), &annotated(ACCESS_MODE, mode)));
        Request::read(&access, api, ["app"].into_iter()).modes.remove(0).map_err(|problem| problem.reason)
    };
    let claims = json!([{"bucketClaimName": "photos", "accessMode": "ReadOnly", "accessSecretName": "app"}]);
    let v1alpha2 = json!({"bucketClaims": claims, "bucketAccessClassName": "class", "protocol": "S3"});
    for (api, spec) in [(Api::CosiV1alpha1, json!({})), (Api::Obc, json!({})), (Api::CosiV1alpha2, v1alpha2.clone())] {
        assert_eq!(read(api, spec.clone(), "readonly"), Ok(Some(ReadOnly)));
        assert_eq!(read(api, spec, "everything"), Err("InvalidRequest"));
    }
    assert_eq!(read(Api::CosiV1alpha2, v1alpha2, "ReadWrite"), Err("InvalidRequest"));
}

#[test]
fn what_a_tenant_writes_is_cut_before_it_can_reach_a_record() {
    let huge = "\u{2028}".repeat(100_000);
    let fields =
        ["bucketClaimName", "bucketAccessClassName", "credentialsSecretName", "serviceAccountName", "protocol"];
    let spec: Value = fields.into_iter().map(|field| (field, format!("S3{huge}"))).collect();
    let access = crate::adapter::of(Api::CosiV1alpha1).access(&item(
        Kind::Access(Api::CosiV1alpha1),
        "app",
        &json!({"spec": spec}),
    ));
    assert!(format!("{:?}", access.unwrap()).len() < 4000);
}
