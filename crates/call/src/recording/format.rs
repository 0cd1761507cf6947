//! What a recording is, and how a file of them is read.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use lf_api::runs::{Ending, ONE_ENDING, RecordedError, present};
use lf_base::json;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::notes::Notes;

pub const WRITE_VERSION: u32 = 3;
pub const READ_VERSIONS: [u32; 2] = [2, 3];

const KIT: &str = "host";
/// The code of a call that was too deep to record.
pub(super) const UNRECORDED: &str = "unrecorded";

/// Leaves out a last line that a crash cut short. Its run was never acknowledged as recorded.
pub(super) fn without_cut_line(file: &[u8]) -> &[u8] {
    let start = file.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let (whole, last) = file.split_at(start);
    let parsed = serde_json::from_slice::<IgnoredAny>(last);
    let is_cut = last.starts_with(b"{") && parsed.is_err_and(|error| error.is_eof());
    if is_cut { whole } else { file }
}
const ENTRIES: [&str; 3] = ["run", "resume", "settleRace"];
/// The entry that version 3 retired.
const CALLBACK_BODY: &str = "callbackBody";

/// One run.
#[derive(Debug, Deserialize, Serialize)]
pub struct Recording {
    kit: String,
    version: u32,
    entry: String,
    input: Box<RawValue>,
    /// What `input` holds, in a recording that has been read.
    #[serde(skip)]
    pub notes: Notes,
    /// Each as `family.method`.
    methods: Vec<String>,
    /// In the order in which they were made.
    pub requests: Vec<Exchange>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<RecordedError>,
}

/// One request, and what it got.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Exchange {
    pub family: String,
    pub method: String,
    #[serde(default)]
    pub args: Box<RawValue>,
    /// The requests that had been answered when this one was made, less those that the rest imply.
    pub after: Vec<usize>,
    /// Absent with an error, and for a method that answers nothing.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub answer: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<RecordedError>,
}

impl Recording {
    pub(super) fn new(
        methods: Vec<String>,
        requests: Vec<Exchange>,
        notes: Notes,
        ending: Ending,
    ) -> Self {
        let (result, failure) = match ending {
            Ending::Result(result) => (Some(result), None),
            Ending::Failure(failure) => (None, Some(failure)),
        };
        let (kit, entry, input) = (KIT.into(), ENTRIES[0].into(), notes.to_input());
        Self {
            kit,
            version: WRITE_VERSION,
            entry,
            input,
            notes,
            methods,
            requests,
            result,
            failure,
        }
    }

    pub fn ending(&self) -> Ending {
        let result = || Ending::Result(self.result.clone().unwrap_or_default());
        self.failure.clone().map_or_else(result, Ending::Failure)
    }

    /// Every recording in a file, with the line on which it starts.
    pub fn read_all(file: &Path) -> anyhow::Result<Vec<(usize, Self)>> {
        let name = file.display();
        let bytes = std::fs::read(file).with_context(|| format!("cannot read {name}"))?;
        // A file that holds nothing but a cut line is refused below.
        let whole = Some(without_cut_line(&bytes)).filter(|whole| !whole.is_empty());
        let text = str::from_utf8(whole.unwrap_or(&bytes));
        let text = text.with_context(|| format!("cannot read {name}"))?;
        let text = text.trim_start_matches('\u{feff}');
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
        let (mut recordings, mut line, mut counted) = (Vec::new(), 1, 0);
        while let Some(value) = values.next() {
            let value = value.with_context(|| format!("{name} is not a recording"))?;
            let start = values.byte_offset() - value.get().len();
            line += text[counted..start].matches('\n').count();
            counted = start;
            recordings.push((line, Self::parse(value).with_context(|| format!("{name}:{line}"))?));
        }
        ensure!(!recordings.is_empty(), "{name} is empty; make one with `lf up --record FILE`");
        Ok(recordings)
    }

    /// Refuses recordings that have calls or notes, but none of `module`.
    pub fn check_calls(recordings: &[(usize, Self)], module: &str) -> anyhow::Result<()> {
        let requests = recordings.iter().flat_map(|(_, recording)| &recording.requests);
        let mut called: BTreeSet<_> = requests.map(|request| request.family.as_str()).collect();
        let notes = recordings.iter().flat_map(|(_, recording)| &recording.notes.notes);
        called.extend(notes.map(|note| note.module.as_str()));
        let is_called = called.is_empty() || called.contains(module);
        let hint = lf_base::suggest::hint(module, &Vec::from_iter(called));
        ensure!(is_called, "the recording has no call to `{module}`; {hint}");
        Ok(())
    }

    fn parse(json: &RawValue) -> anyhow::Result<Self> {
        // Another version may have any other shape, so it is refused first.
        let value_of = |key| json::at(json, [key]).map_or("none".into(), json::excerpt);
        let (kit, version) = (value_of("kit"), value_of("version"));
        ensure!(kit == format!("{KIT:?}"), "not a host recording: `kit` is {kit}");
        let [first, last] = READ_VERSIONS;
        ensure!(
            version.parse().is_ok_and(|version| READ_VERSIONS.contains(&version)),
            "host recording version {version} is not supported; versions read: {first} and {last}"
        );
        ensure!(
            value_of("entry") != format!("{CALLBACK_BODY:?}"),
            "it records a callback body (`entry: {CALLBACK_BODY}`), which version \
             {WRITE_VERSION} retired; record the run again"
        );
        let mut recording: Self = serde_path_to_error::deserialize(json)?;
        recording.notes = Notes::from_input(&recording.input).context("input.lf")?;
        let entries = ENTRIES.join(", ");
        ensure!(ENTRIES.contains(&&*recording.entry), "entry: expected one of {entries}");
        ensure!(recording.result.is_some() != recording.failure.is_some(), ONE_ENDING);
        for (index, request) in recording.requests.iter().enumerate() {
            if let Some(later) = request.after.iter().find(|&&other| other >= index) {
                bail!("requests[{index}].after: {later} is not an earlier request");
            }
            let has_both = request.answer.is_some() && request.error.is_some();
            ensure!(!has_both, "requests[{index}]: expected `answer` or `error`, not both");
        }
        Ok(recording)
    }
}
