//! Generated bindings: one world for each export, so that a driver carries only the exports that it names.

#![allow(missing_docs, reason = "generated code")]

pub mod driver {
    wit_bindgen::generate!({
        path: "wit",
        world: "driver",
        additional_derives: [PartialEq, Eq],
        pub_export_macro: true,
        export_macro_name: "export_provisioner",
    });
}

pub mod settings {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package bucketwright:sdk-settings; world with-settings { export bucketwright:driver/settings@1.1.0; }",
        world: "bucketwright:sdk-settings/with-settings",
        with: {
            "bucketwright:driver/host@1.1.0": crate::bindings::driver::bucketwright::driver::host,
            "bucketwright:driver/types@1.1.0": crate::bindings::driver::bucketwright::driver::types,
            "bucketwright:driver/settings@1.1.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_settings",
    });
}

pub mod usage {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package bucketwright:sdk-usage; world with-usage { export bucketwright:driver/usage@1.1.0; }",
        world: "bucketwright:sdk-usage/with-usage",
        with: {
            "bucketwright:driver/host@1.1.0": crate::bindings::driver::bucketwright::driver::host,
            "bucketwright:driver/types@1.1.0": crate::bindings::driver::bucketwright::driver::types,
            "bucketwright:driver/usage@1.1.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_usage",
    });
}

pub mod store {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package bucketwright:sdk-store; world with-store { export bucketwright:driver/store@1.1.0; }",
        world: "bucketwright:sdk-store/with-store",
        with: {
            "bucketwright:driver/host@1.1.0": crate::bindings::driver::bucketwright::driver::host,
            "bucketwright:driver/types@1.1.0": crate::bindings::driver::bucketwright::driver::types,
            "bucketwright:driver/store@1.1.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_store",
    });
}

pub mod inventory {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package bucketwright:sdk-inventory; world with-inventory { export bucketwright:driver/inventory@1.1.0; }",
        world: "bucketwright:sdk-inventory/with-inventory",
        with: {
            "bucketwright:driver/host@1.1.0": crate::bindings::driver::bucketwright::driver::host,
            "bucketwright:driver/types@1.1.0": crate::bindings::driver::bucketwright::driver::types,
            "bucketwright:driver/inventory@1.1.0": generate,
        },
        pub_export_macro: true,
        export_macro_name: "export_inventory",
    });
}
