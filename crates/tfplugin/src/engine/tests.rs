//! The engine's rules, on a type that keeps one object in memory and fails as it is told.

use std::cell::RefCell;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures::executor::block_on;
use proptest::prelude::*;
use serde_json::{Value as Json, json};
use tokio_util::sync::CancellationToken;

use crate::driver::{Change, Driver, Instance};
use crate::*;

thread_local! {
    static SERVER: RefCell<Value> = RefCell::default();
    static READS: RefCell<u32> = RefCell::default();
}

struct Block;

#[async_trait]
impl Configure<()> for Block {
    fn schema(&self) -> Schema {
        Schema::new("", vec![Attr::string("endpoint", "")])
    }

    async fn configure(&self, query: &mut Query, _: CancellationToken) -> Result<Option<()>> {
        Ok(query.config.is_known().then_some(()))
    }
}

struct Note;

fn store(planned: &Value) {
    let text = planned["text"].as_str().map(str::to_lowercase);
    let size = planned["text"].text().len() as i64;
    SERVER.set(planned.clone().with("text", text).with("size", size));
}

#[async_trait]
impl Resource<()> for Note {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::string("name", "").required().replaces(),
            Attr::string("text", "").normalized(|text| text.text().to_lowercase().into()),
            Attr::string_set("tags", ""),
            Attr::int("level", "").computed().default(1),
            Attr::int("size", "").read_only().volatile(),
            Attr::string("secret", "").write_only(),
        ];
        Schema::new("", attributes).identified_by(["name"])
    }

    async fn plan(&self, _: Option<&()>, plan: &mut Plan) -> Result<()> {
        match plan.planned["text"].text() {
            "refuse" => bail!("refused"),
            "contradict" => plan.planned.set("level", 7),
            _ => {}
        }
        Ok(())
    }

    async fn create(&self, _: &(), apply: &mut Apply) -> Result<()> {
        if apply.planned["text"].text() == "fail early" {
            bail!("nothing was made");
        }
        store(&apply.planned);
        apply.state = apply.planned.clone();
        match apply.planned["text"].text() {
            "fail late" => bail!("it was made"),
            "panic" => panic!("a bug"),
            _ => Ok(()),
        }
    }

    async fn read(&self, _: &(), _: &mut Refresh) -> Result<Option<Value>> {
        READS.with_borrow_mut(|reads| *reads += 1);
        let held = SERVER.with_borrow(Value::clone);
        if held["text"].text() == "unreadable" {
            bail!("no answer");
        }
        Ok(Some(held).filter(|held| !held.is_null()))
    }

    async fn update(&self, _: &(), apply: &mut Apply) -> Result<()> {
        if apply.planned["text"].text() == "fail early" {
            bail!("nothing was changed");
        }
        store(&apply.planned);
        Ok(())
    }

    async fn delete(&self, _: &(), _: &mut Apply) -> Result<()> {
        SERVER.take();
        Ok(())
    }
}

fn provider() -> Provider<()> {
    Provider::new("test", Block).resource(&["note"], Note)
}

fn driver() -> Driver<()> {
    Driver::new(provider, json!({}).into())
}

fn note(text: &str) -> Value {
    json!({"name": "a", "text": text}).into()
}

fn apply(instance: &mut Instance, config: &Value) -> Result<Change, String> {
    let applied = block_on(driver().apply(instance, config));
    applied.map_err(|errors| errors.iter().map(Diagnostic::to_string).collect())
}

#[test]
fn each_edit_makes_the_change_that_its_declaration_implies() {
    let mut instance = Instance::new("note");
    for (config, change) in [
        (
            json!({"name": "a", "text": "Hi", "secret": "s"}),
            Change::Create,
        ),
        (
            json!({"name": "a", "text": "hI", "level": 1}),
            Change::Nothing,
        ),
        (
            json!({"name": "a", "text": "Hello", "tags": ["x", "y"]}),
            Change::Update,
        ),
        (
            json!({"name": "a", "text": "Hello", "tags": ["y", "x"]}),
            Change::Nothing,
        ),
        (json!({"name": "b"}), Change::Replace),
        (Json::Null, Change::Destroy),
    ] {
        assert_eq!(
            apply(&mut instance, &config.clone().into()),
            Ok(change),
            "{config}"
        );
        assert_eq!(instance.identity["name"].to_json(), config["name"]);
        assert!(instance.state["secret"].is_null());
    }
    assert!(SERVER.take().is_null());
}

#[test]
fn a_failed_create_returns_what_it_made_and_nothing_else() {
    for (text, error, is_stored) in [
        ("fail early", "nothing was made", false),
        ("fail late", "it was made", true),
        ("panic", "the provider has a bug", true),
        ("unreadable", "no answer", true),
    ] {
        let mut instance = Instance::new("note");
        let failure = apply(&mut instance, &note(text)).unwrap_err();
        assert!(failure.contains(error), "{failure}");
        assert_eq!(
            (!instance.identity.is_null(), instance.is_tainted),
            (is_stored, is_stored)
        );
        assert!(instance.state.is_known());
    }
}

#[test]
fn a_failed_update_or_read_keeps_the_state_and_only_absence_drops_it() {
    let mut instance = Instance::new("note");
    apply(&mut instance, &note("a")).unwrap();
    let stored = instance.state.clone();
    apply(&mut instance, &note("fail early")).unwrap_err();
    store(&note("unreadable"));
    apply(&mut instance, &note("a")).unwrap_err();
    assert_eq!(instance.state, stored);
    SERVER.take();
    assert_eq!(apply(&mut instance, &note("a")), Ok(Change::Create));
}

#[test]
fn the_driver_catches_a_plan_that_contradicts_the_configuration() {
    let failure = apply(
        &mut Instance::new("note"),
        &note("contradict").with("level", 2),
    );
    assert!(failure.unwrap_err().contains("invalid plan: level"));
}

#[test]
fn without_a_client_a_refresh_keeps_the_state_and_an_apply_says_why_it_cannot() {
    let engine = Engine::new(provider());
    block_on(engine.configure(&Value::object([("endpoint", Value::Unknown)])));
    let read = block_on(engine.read("note", &note("a"), Private::default())).unwrap();
    assert_eq!((read.value["text"].text(), READS.take()), ("a", 0));
    let config = note("a");
    let applied =
        block_on(engine.apply("note", &config, &Value::Null, &config, Private::default()));
    let errors = applied.unwrap().diagnostics;
    assert!(
        errors
            .iter()
            .any(|error| error.detail.contains("depends_on"))
    );
}

#[test]
fn a_plan_that_was_spared_its_refusal_for_a_destroy_cannot_be_applied() {
    let destroying = || Provider {
        is_destroy: || true,
        ..provider()
    };
    let driver = Driver::new(destroying, json!({}).into());
    let (mut instance, config) = (Instance::new("note"), note("refuse"));
    let planned = block_on(driver.plan(&mut instance, &config)).unwrap();
    assert!(
        planned
            .warnings
            .iter()
            .any(|warning| warning.detail == "refused")
    );
    assert!(block_on(driver.carry_out(&mut instance, &config, &planned)).is_err());
    assert!(SERVER.take().is_null());
}

fn configs() -> impl Strategy<Value = Json> {
    let tags =
        prop::option::of(prop::sample::subsequence(vec!["x", "y", "z"], 0..3).prop_shuffle());
    let note = ("[ab]", prop::option::of("[aA]{0,2}"), tags, prop::option::of(0..3))
        .prop_map(|(name, text, tags, level)| json!({"name": name, "text": text, "tags": tags, "level": level}));
    prop::option::weighted(0.9, note).prop_map(Json::from)
}

proptest! {
    #[test]
    fn any_sequence_of_edits_obeys_terraforms_rules_and_settles(configs in prop::collection::vec(configs(), 1..5)) {
        SERVER.take();
        let mut instance = Instance::new("note");
        for config in configs.iter().map(Value::from) {
            apply(&mut instance, &config).unwrap();
            prop_assert_eq!(apply(&mut instance, &config), Ok(Change::Nothing));
            prop_assert_eq!(SERVER.with_borrow(Value::is_null), config.is_null());
        }
    }
}
