//! Editing a routine's text in place. The text is the owner's own, so its comments stay.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::{AddReply, AddRequest, Service};
use crate::daemon::report::{Explanation, explain, explain_with};
use crate::daemon::validate::{Source, validate};
use crate::model::fault::{Fault, Result};
use crate::model::id::{RoutineName, RunId};
use crate::model::routine::{Format, MAX_FILE_BYTES, Snapshot};
use crate::model::schedule_state::Origin;
use crate::rules::checklist;
use crate::rules::routine::encoding;
use crate::system::load;
use crate::system::os::runtime::blocking;
use crate::system::os::{clock, files};

/// Two saves from one version must not both find it current.
static SAVING: Mutex<()> = Mutex::const_new(());

/// A digest of a routine's text as it is stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct TextVersion(String);

#[derive(Debug, Serialize, JsonSchema)]
pub struct RoutineText {
    /// Null for a `/loop` line, whose text is in the database alone.
    pub file: Option<PathBuf>,
    pub format: Format,
    /// As the file now is, which may be newer than the accepted revision.
    pub text: String,
    pub version: TextVersion,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditRequest {
    pub text: String,
    /// The one that was edited. If the text has changed since, nothing is saved.
    pub version: TextVersion,
    /// A run that takes the new revision from its next step.
    pub into: Option<RunId>,
}

struct Stored {
    snapshot: Snapshot,
    origin: Origin,
    bytes: Vec<u8>,
}

impl Stored {
    fn file(&self) -> Option<&PathBuf> {
        (self.snapshot.format != Format::Line).then_some(&self.snapshot.file)
    }

    fn version(&self) -> TextVersion {
        TextVersion(hex::encode(&Sha256::digest(&self.bytes)[..16]))
    }

    /// With the line ends and the byte-order mark that the file has.
    fn in_its_form(&self, text: &str) -> String {
        let mark = if self.bytes.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
        let end = if self.bytes.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
        format!("{mark}{}", text.replace('\n', end))
    }
}

impl Service {
    async fn stored(&self, name: &RoutineName) -> Result<Stored> {
        let name = name.clone();
        let read =
            self.store.read(move |db| db.named(&name).and_then(|it| Ok((db.snapshot(&name, it.revision)?, it.origin))));
        let (snapshot, origin) = read.await?;
        blocking(move || {
            let is_line = snapshot.format == Format::Line;
            let bytes = if is_line { snapshot.text.clone().into_bytes() } else { load::bytes(&snapshot.file)? };
            Ok(Stored { snapshot, origin, bytes })
        })
        .await
    }

    pub async fn routine_text(&self, name: &RoutineName) -> Result<RoutineText> {
        let it = self.stored(name).await?;
        let text = encoding::exact(&it.snapshot.file, &it.bytes)?;
        Ok(RoutineText { file: it.file().cloned(), format: it.snapshot.format, version: it.version(), text })
    }

    /// What `check` says of the routine with this text. It changes nothing.
    pub async fn check_edit(&self, name: &RoutineName, text: &str) -> Result<Explanation> {
        self.vet(name, &self.stored(name).await?, &encoding::prose(text.as_bytes())).await.map(|(it, _)| it)
    }

    async fn vet(&self, name: &RoutineName, stored: &Stored, text: &str) -> Result<(Explanation, Snapshot)> {
        let (name, text, origin, mut snapshot) =
            (name.clone(), text.to_owned(), stored.origin, stored.snapshot.clone());
        if stored.in_its_form(&text).len() > MAX_FILE_BYTES {
            return Err(encoding::too_large().into());
        }
        self.report(move |reports| {
            let (config, places, now) = (&reports.config, &reports.places, clock::now());
            if snapshot.format == Format::Checklist {
                let (parsed, home) = (validate(&snapshot, Source::Hand, config, now)?, snapshot.user_home.as_deref());
                return Ok((explain_with(&parsed, Some(checklist::parse(&text, home)), config, places, now), snapshot));
            }
            snapshot.text = text;
            if origin == Origin::Folder {
                validate(&snapshot, Source::Folder, config, now)?;
            }
            let parsed = validate(&snapshot, Source::Hand, config, now)?;
            if parsed.routine.name != name {
                let message = format!("this would make `{name}` another routine, `{}`", parsed.routine.name);
                return Err(Fault::bad_input(message).fix("put its `name` back, as its history and spend go by that"));
            }
            Ok((explain(&parsed, config, places, now), snapshot))
        })
        .await
    }

    /// Writes the file and adds it, or does neither.
    pub async fn save_edit(
        &self,
        name: &RoutineName,
        EditRequest { text, version, into }: EditRequest,
    ) -> Result<AddReply> {
        let (_alone, text) = (SAVING.lock().await, encoding::prose(text.as_bytes()));
        let (_, snapshot) = self.vet(name, &self.stored(name).await?, &text).await?;
        // Read again, as the tests take a while.
        let stored = self.stored(name).await?;
        if stored.version() != version {
            let message = format!("{} has changed since you opened it, so nothing was saved", stored.snapshot.origin());
            return Err(Fault::conflict(message).fix("copy your text, open it anew, and make your change there"));
        }
        let write = async |bytes: Vec<u8>| match stored.file().cloned() {
            Some(file) => blocking(move || files::replace(&file, &bytes)).await,
            None => Ok(()),
        };
        write(stored.in_its_form(&text).into_bytes()).await?;
        let added = self.add(AddRequest { routines: vec![snapshot], replace: false, into }).await;
        if added.is_err() {
            write(stored.bytes.clone()).await?;
        }
        added
    }
}
