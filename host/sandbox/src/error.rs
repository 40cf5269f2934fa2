use crate::{MAX_MODULE_SIZE, limits::Size};

/// Why a driver could not be made ready for calls.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    #[error("the module is larger than {}, the most that a driver may be once unzipped", Size(MAX_MODULE_SIZE))]
    TooLarge,
    #[error("the module starts as gzip but cannot be unzipped ({0}); it may have been cut short")]
    BadGzip(String),
    #[error("the file is not a WebAssembly component: {0}; give the driver's .wasm file, raw or gzipped")]
    NotAComponent(String),
    #[error(
        "the file is a core WebAssembly module, not a component; link it with wasm-component-ld or wrap it with \
         `wasm-tools component new`"
    )]
    CoreModule,
    #[error("the file is not a valid WebAssembly component: {0}")]
    Invalid(String),
    #[error(
        "the component does not export bucketwright:driver/provisioner@1.x (it exports: {found}); use a driver built \
         for version 1 of the interface"
    )]
    WrongInterface { found: String },
    #[error("the component's types differ from those of bucketwright:driver@1.1.0 ({0}); build it against that WIT")]
    WrongTypes(String),
    #[error(
        "the component needs an import that this host does not offer ({0}); a driver may import only \
         bucketwright:driver/host@1.1.0 and WASI 0.2"
    )]
    UnknownImport(String),
    #[error("the driver needs {0}, and this release has the interface 1.1.0; upgrade Bucketwright")]
    NeedsNewerHost(String),
    #[error("the driver could not describe itself: {}", .0.message)]
    Describe(bucketwright_driver::Error),
    #[error("{field}: {problem}")]
    Setting { field: &'static str, problem: String },
    #[error("the WebAssembly runtime failed: {0}")]
    Runtime(String),
}

impl LoadError {
    /// One CamelCase word, for a condition or an event.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::TooLarge => "ModuleTooLarge",
            Self::BadGzip(_) | Self::NotAComponent(_) | Self::CoreModule | Self::Invalid(_) => "InvalidModule",
            Self::WrongInterface { .. } | Self::WrongTypes(_) => "WrongInterface",
            Self::UnknownImport(_) | Self::NeedsNewerHost(_) => "UnknownImport",
            Self::Describe(_) => "DescribeFailed",
            Self::Setting { .. } => "InvalidSpec",
            Self::Runtime(_) => "RuntimeFailed",
        }
    }

    pub(crate) fn runtime(error: impl std::fmt::Display) -> Self {
        Self::Runtime(format!("{error:#}"))
    }
}

/// The innermost cause, which is the one that says what went wrong in an HTTP client's error.
pub(crate) fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error)
}
