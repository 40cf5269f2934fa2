//! Records the exchanges of each check, or answers from a recording in the store's place.
//!
//! A replay expects the same requests in the same order. The first that differs fails its check.

mod recording;

use std::collections::BTreeSet;

use bucketwright_driver::Pairs;
use bucketwright_sandbox::{Disguise, RawReply, RawRequest, Setup};
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use tokio::sync::watch;

pub use self::recording::Recording;
use self::recording::{Entry, Track, VERSION, as_text, shape, written_out};
use crate::checks::CONFIDENTIAL;
use crate::key::Answer;
use crate::{Options, random_tag};

/// Parts of the names of headers that carry secrets.
const TELLING_HEADERS: [&str; 7] = ["auth", "cookie", "token", "secret", "session", "password", "key"];
/// The kit's own requests are told from the driver's by this.
const WITH_A_KEY: &str = "with a granted key: ";

pub(crate) struct Tape {
    is_playing: bool,
    state: Mutex<State>,
    /// How the present check has left the recording.
    difference: watch::Sender<Option<String>>,
}

#[derive(Default)]
struct State {
    recording: Recording,
    check: String,
    disguise: Disguise,
    origins: BTreeSet<String>,
    /// Checks with a reply that is not text, in which no secret could be found.
    opaque: BTreeSet<String>,
}

impl State {
    fn track(&mut self) -> &mut Track {
        let number = self.recording.checks.len();
        self.recording.checks.entry(self.check.clone()).or_insert_with(|| Track { number, ..Track::default() })
    }

    fn learn_headers(&mut self, headers: &HeaderMap) {
        let telling = headers.iter().filter(|(name, _)| TELLING_HEADERS.iter().any(|it| name.as_str().contains(it)));
        for (name, value) in telling.filter_map(|(name, value)| Some((name, value.to_str().ok()?))) {
            // A signature is good for one request only, and its header also names the region and the service.
            if !value.contains("Signature=") && !value.starts_with("SharedKey ") {
                // A request's cookies are all secret, and a reply's first pair is followed by its attributes.
                for pair in value.split(';').take(if name == "cookie" { usize::MAX } else { 1 }) {
                    let cookie = pair
                        .split_once('=')
                        .map(|(_, value)| value)
                        .filter(|value| !value.trim_matches('=').is_empty());
                    self.disguise.learn(cookie.unwrap_or_else(|| pair.rsplit(' ').next().unwrap_or(pair)));
                }
            }
        }
    }
}

impl Tape {
    pub fn learn_secrets(&self, secrets: &[String]) {
        let disguise = &mut self.state.lock().disguise;
        secrets.iter().for_each(|secret| drop(disguise.learn(secret)));
    }

    pub fn blank(setup: &Setup, options: &Options) -> Result<Self, String> {
        let mut disguise = Disguise::default();
        for (key, secret) in &setup.secrets {
            if secret.trim().len() < Disguise::SHORTEST_SECRET {
                return Err(format!(
                    "the secret {key:?} has under {} characters, so it can't be told from other text and kept out of \
                     a recording; record with a longer one",
                    Disguise::SHORTEST_SECRET
                ));
            }
            disguise.learn(secret.trim());
        }
        let recording = Recording {
            version: VERSION,
            run: random_tag(),
            config: setup.config.clone(),
            secrets: setup.secrets.clone(),
            bucket_parameters: options.bucket_parameters.clone(),
            account_parameters: options.account_parameters.clone(),
            patience_seconds: options.patience.as_secs_f64(),
            ..Recording::default()
        };
        Ok(Self::new(false, State { recording, disguise, ..State::default() }))
    }

    pub fn playing(recording: Recording) -> Self {
        Self::new(true, State { recording, ..State::default() })
    }

    fn new(is_playing: bool, state: State) -> Self {
        Self { is_playing, state: Mutex::new(state), difference: watch::Sender::default() }
    }

    pub fn run(&self) -> String {
        self.state.lock().recording.run.clone()
    }

    /// Says whether the check can run.
    pub fn begin(&self, check: &str) -> bool {
        let mut state = self.state.lock();
        state.check = check.to_owned();
        !self.is_playing || state.recording.checks.contains_key(check)
    }

    /// The present check's number in the run that was recorded.
    pub fn number(&self) -> usize {
        self.state.lock().track().number
    }

    pub async fn diverged(&self) {
        self.difference.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// How the check differed from its recording, if it did.
    pub fn end(&self) -> Option<String> {
        let unused = self.state.lock().track().exchanges.front().map(|entry| entry.request.clone());
        let unused = unused.filter(|_| self.is_playing).map(|request| differs("nothing more was sent", &request));
        self.difference.send_replace(None).or(unused)
    }

    pub fn learn_credentials(&self, secrets: &Pairs) {
        let disguise = &mut self.state.lock().disguise;
        CONFIDENTIAL.iter().filter_map(|key| secrets.get(*key)).for_each(|secret| drop(disguise.learn(secret)));
    }

    /// A replay will make the same change to the secret's stand-in.
    pub fn learn_changed(&self, secret: &str, change: impl Fn(&str) -> String) {
        let disguise = &mut self.state.lock().disguise;
        let stand_in = disguise.learn(secret.trim());
        disguise.learn_as(change(secret.trim()), change(&stand_in));
    }

    pub fn record_driver(&self, request: &RawRequest<'_>, headers: &HeaderMap, reply: &RawReply) {
        let state = &mut *self.state.lock();
        state.origins.insert(request.url.origin().ascii_serialization());
        state.learn_headers(headers);
        state.learn_headers(&reply.headers);
        let Some(body) = as_text(&reply.body) else {
            state.opaque.insert(state.check.clone());
            return;
        };
        state.disguise.learn_named(body);
        // A stand-in that needs no escaping can change the length.
        let kept = reply.headers.iter().filter(|(name, _)| *name != "content-length");
        let headers = kept.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into()))).collect();
        let entry = Entry { request: written_out(request), status: reply.status.as_u16(), headers, body: body.into() };
        state.track().exchanges.push_back(entry);
    }

    pub fn record_key(&self, origin: String, label: &str, answer: &Answer) {
        let state = &mut *self.state.lock();
        state.origins.insert(origin);
        state.disguise.learn_named(&answer.body);
        let (request, body) = (format!("{WITH_A_KEY}{label}"), answer.body.clone());
        state.track().exchanges.push_back(Entry {
            request,
            status: answer.status,
            headers: answer.headers.clone(),
            body,
        });
    }

    /// `None` only while recording, so that a replay never sends anything.
    pub fn play_driver(&self, request: &RawRequest<'_>) -> Option<RawReply> {
        self.is_playing.then(|| self.play(&written_out(request)).into())
    }

    pub fn play_key(&self, label: &str) -> Option<Answer> {
        let entry = self.is_playing.then(|| self.play(&format!("{WITH_A_KEY}{label}")))?;
        Some(Answer { status: entry.status, headers: entry.headers, body: entry.body })
    }

    fn play(&self, request: &str) -> Entry {
        let mut state = self.state.lock();
        let request = shape(request, &state.recording.run);
        let exchanges = &mut state.track().exchanges;
        exchanges.pop_front_if(|next| next.request == request).unwrap_or_else(|| {
            let expected = exchanges.front().map_or("nothing more", |next| &next.request);
            self.difference
                .send_modify(|first| _ = first.get_or_insert(differs(&format!("{request} was sent"), expected)));
            Entry { request, status: 400, headers: vec![], body: String::new() }
        })
    }

    /// Secrets are swapped only now, because a reply can hold one before the driver shows what it is.
    pub fn take(&self) -> (Recording, Vec<String>) {
        let State { mut recording, disguise, origins, opaque, .. } = std::mem::take(&mut *self.state.lock());
        let swap = disguise.swapper();
        recording.checks.retain(|check, _| !opaque.contains(check));
        for entry in recording.checks.values_mut().flat_map(|track| &mut track.exchanges) {
            (entry.request, entry.body) = (shape(&swap(&entry.request), &recording.run), swap(&entry.body));
            entry.headers.iter_mut().for_each(|(_, value)| *value = swap(value));
        }
        let given = [&mut recording.config, &mut recording.secrets, &mut recording.bucket_parameters];
        let given = given.into_iter().chain([&mut recording.account_parameters]);
        given.flat_map(|pairs| pairs.values_mut()).for_each(|value| *value = swap(value));
        recording.origins = origins.iter().map(|origin| swap(origin)).collect();
        (recording, opaque.into_iter().collect())
    }
}

fn differs(seen: &str, recorded: &str) -> String {
    format!("{seen:.400}, where the recording has {recorded:.400}; if the driver has changed on purpose, record again")
}
