//! The schema and the manual say what the parser does. The parser is asked, by changing a file that has
//! every key.

use crate::{EVERY_KEY, MANUAL};
use sagastream_topology::{Definition, DefinitionError, JSON_SCHEMA};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// A value in the file, and what the schema says of it.
struct Place {
    pointer: String,
    schema: Value,
}

impl Place {
    /// Like `step.undo.send`.
    fn path(&self) -> String {
        let keys = self.pointer.split('/').skip(1).filter(|key| key.parse::<usize>().is_err());
        keys.collect::<Vec<_>>().join(".")
    }

    fn properties(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.schema["properties"].as_object().into_iter().flatten()
    }

    fn read_with(&self, change: impl FnOnce(&mut Value)) -> Result<Definition, DefinitionError> {
        let mut file = file();
        change(file.pointer_mut(&self.pointer).unwrap());
        Definition::from_toml("saga.toml", &toml::to_string(&file).unwrap())
    }

    fn read_without(&self, key: &str) -> Result<Definition, DefinitionError> {
        self.read_with(|table| _ = table.as_object_mut().unwrap().remove(key))
    }
}

fn file() -> Value {
    toml::from_str(EVERY_KEY).unwrap()
}

fn places() -> Vec<Place> {
    let root: Value = serde_json::from_str(JSON_SCHEMA).unwrap();
    let (file, mut places) = (file(), Vec::new());
    let mut pending = vec![(String::new(), root.clone())];
    while let Some((pointer, mut schema)) = pending.pop() {
        let Some(value) = file.pointer(&pointer) else { continue };
        if let Some(reference) = schema["allOf"][0]["$ref"].as_str() {
            schema = root.pointer(&reference[1..]).unwrap().clone();
        }
        let items = 0..value.as_array().map_or(0, Vec::len);
        pending.extend(items.map(|index| (format!("{pointer}/{index}"), schema["items"].clone())));
        let place = Place { pointer, schema };
        pending
            .extend(place.properties().map(|(key, its)| (format!("{}/{key}", place.pointer), its.clone())));
        places.push(place);
    }
    places
}

fn tables() -> Vec<Place> {
    places().into_iter().filter(|place| file().pointer(&place.pointer).unwrap().is_object()).collect()
}

/// What the parser offers in place of a word that is like none that it knows.
fn offered(read: Result<Definition, DefinitionError>) -> BTreeSet<String> {
    let remedy = read.unwrap_err().remedy;
    remedy.strip_prefix("use one of").unwrap().split('`').skip(1).step_by(2).map(String::from).collect()
}

#[test]
fn the_schema_describes_exactly_the_keys_that_the_parser_knows() {
    let in_the_file: BTreeSet<_> = places().iter().map(Place::path).collect();
    for table in tables() {
        let known = offered(table.read_with(|table| table["zzzzzzzzzzzz"] = json!(1)));
        assert_eq!(known, table.properties().map(|(key, _)| key.clone()).collect(), "{}", table.pointer);
        assert_eq!(table.schema["additionalProperties"], false);
        for (key, schema) in table.properties() {
            let path = format!("{}.{key}", table.path());
            assert!(schema["description"].is_string(), "{path}");
            assert!(in_the_file.contains(path.trim_start_matches('.')), "every-key.toml lacks {path}");
        }
    }
}

#[test]
fn the_schema_has_the_parsers_choices() {
    let mut used = BTreeMap::<_, BTreeSet<_>>::new();
    let choices: Vec<_> = places().into_iter().filter(|place| place.schema["enum"].is_array()).collect();
    for place in &choices {
        let value = file().pointer(&place.pointer).unwrap().as_str().unwrap().to_owned();
        used.entry(place.path()).or_default().insert(value);
    }
    assert_eq!(used.keys().collect::<Vec<_>>(), ["step.kind", "step.on_timeout"]);
    for place in choices {
        let listed: BTreeSet<String> = serde_json::from_value(place.schema["enum"].clone()).unwrap();
        assert_eq!(offered(place.read_with(|value| *value = json!("zzzzzzzzzzzz"))), listed);
        assert_eq!(used[&place.path()], listed, "every-key.toml lacks a choice");
    }
}

#[test]
fn the_schema_has_the_parsers_ranges() {
    let counts: Vec<_> = places().into_iter().filter(|place| place.schema["type"] == "integer").collect();
    assert_eq!(counts.len(), 2);
    for place in counts {
        let [least, most] = ["minimum", "maximum"].map(|bound| place.schema[bound].as_i64().unwrap());
        let accepted =
            [least - 1, least, most, most + 1].map(|n| place.read_with(|it| *it = json!(n)).is_ok());
        assert_eq!(accepted, [false, true, true, false], "{}", place.pointer);
    }
}

#[test]
fn the_schema_requires_what_the_parser_always_requires() {
    let mut needed = BTreeMap::new();
    for table in tables() {
        for (key, _) in table.properties() {
            let said = table.schema["required"].as_array().unwrap().contains(&json!(key));
            let (_, always) = needed.entry((table.path(), key.clone())).or_insert((said, true));
            *always &= table.read_without(key).is_err();
        }
    }
    needed.retain(|_, (said, always)| said != always);
    assert_eq!(needed, BTreeMap::new());
}

#[test]
fn a_default_in_the_schema_means_the_same_as_leaving_the_key_out() {
    let mut compared = 0;
    for table in tables() {
        for (key, schema) in table.properties().filter(|(_, schema)| !schema["default"].is_null()) {
            // A step that only waits may not have a participant's keys at all.
            if let Ok(explicit) = table.read_with(|table| table[key] = schema["default"].clone()) {
                assert_eq!(Ok(explicit), table.read_without(key), "{}/{key}", table.pointer);
                compared += 1;
            }
        }
    }
    assert!(compared > 30, "{compared}");
}

#[test]
fn a_misspelling_of_any_key_suggests_that_key() {
    for table in tables() {
        for (key, _) in table.properties() {
            let last = &key[key.len() - 1..];
            for misspelt in [key.to_uppercase(), format!("{key}{last}")] {
                let error = table.read_with(|table| table[&misspelt] = json!(1)).unwrap_err();
                assert_eq!(error.remedy, format!("did you mean `{key}`?"), "{misspelt}");
            }
        }
    }
}

#[test]
fn the_manual_lists_every_key_with_its_default() {
    let (_, reference) = MANUAL.split_once("\n## Keys\n").unwrap();
    let is_ending = |table: &Place| table.schema["required"] == json!(["state", "event"]);
    for table in tables().into_iter().filter(|table| !is_ending(table)) {
        for (key, schema) in
            table.properties().filter(|(_, it)| it["type"] != "object" && it["items"]["type"] != "object")
        {
            let path = format!("{}.{key}", table.path());
            let path = path.split_once('.').unwrap().1;
            let rows = reference.lines().filter_map(|row| row.split_once(" | "));
            let row = rows.into_iter().find(|(keys, _)| keys.contains(&format!("`{path}`")));
            let (_, rest) = row.unwrap_or_else(|| panic!("the manual lacks {path}"));
            let default = &schema["default"];
            assert!(
                default.is_null() || default.is_object() || rest.starts_with(&format!("`{default}`")),
                "{path}"
            );
        }
    }
}
