//! A run's progress as it is stored. A change that old text would not fit takes a new version, and an arm here.

use serde::de::Error;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::progress::RunProgress;

const VERSION: u64 = 2;

impl RunProgress {
    pub fn stored(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Stored<'a> {
            version: u64,
            #[serde(flatten)]
            progress: &'a RunProgress,
        }
        Stored { version: VERSION, progress: self }
    }

    pub fn from_stored(stored: &Value) -> serde_json::Result<Self> {
        match stored.get("version") {
            None if stored.is_object() => Self::from_flat(stored),
            None => Err(Error::custom("it is not an object")),
            Some(version) if *version == VERSION => Self::deserialize(stored),
            Some(version) => Err(Error::custom(format!("version {version} is not one that this loopd reads"))),
        }
    }

    /// Version 1 has no number, and the fields of all the parts side by side.
    fn from_flat(flat: &Value) -> serde_json::Result<Self> {
        Ok(Self {
            passes: Deserialize::deserialize(flat)?,
            provider: Deserialize::deserialize(flat)?,
            checks: Deserialize::deserialize(flat)?,
            dialogue: Deserialize::deserialize(flat)?,
            recap: Deserialize::deserialize(flat)?,
            checklist: Deserialize::deserialize(flat)?,
            woken: Deserialize::deserialize(flat)?,
            fan: Deserialize::deserialize(flat)?,
            lab: Deserialize::deserialize(&flat["lab"])?,
            ..Self::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Every field of version 1, none at its default.
    fn first_version() -> Value {
        let finding = json!(crate::model::check::Finding::new(crate::model::check::Verdict::Broken, "gone".to_owned()));
        let mut flat: Value = include_str!("../../../tests/fixtures/progress-1.json").parse().unwrap();
        ["when", "until", "goal", "trial", "protect"].into_iter().for_each(|check| flat[check] = finding.clone());
        flat
    }

    #[test]
    fn each_field_of_the_first_version_is_in_a_part_of_this_one() {
        let (old, progress) = (first_version(), RunProgress::from_stored(&first_version()).unwrap());
        let new = json!(progress.stored());
        for (field, value) in old.as_object().unwrap() {
            let found = new.as_object().unwrap().values().find_map(|part| part.get(field)).or(new.get(field));
            assert_eq!(found, Some(value), "{field}");
        }
        assert_eq!(RunProgress::from_stored(&new).unwrap(), progress);
    }

    #[test]
    fn a_later_version_is_refused() {
        assert!(RunProgress::from_stored(&json!({ "version": 3 })).unwrap_err().to_string().contains("version 3"));
    }
}
