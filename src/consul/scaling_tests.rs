//! Ten times the keys cost about ten times the work. The measure is this thread's CPU time, which
//! neither a busy machine nor the other tests add to.

use cpu_time::ThreadTime;
use futures::FutureExt;
use serde_json::{Map, Value as Json, json};
use tfplugin::{Engine, Private, Value};

const MOST_GROWTH: f64 = 13.0;

/// `work` is given a number of keys, and returns what to time.
#[track_caller]
fn assert_linear<F: Fn()>(keys: usize, work: impl Fn(usize) -> F) {
    let (small, large) = (work(keys), work(10 * keys));
    let time = |run: &F, rounds: u32| {
        let start = ThreadTime::now();
        (0..rounds).for_each(|_| run());
        start.elapsed() / rounds
    };
    // A shared core runs at varying speed. No attempt makes quadratic work look linear.
    let mut growths = Vec::new();
    while growths.last().is_none_or(|growth| *growth > MOST_GROWTH) {
        assert!(growths.len() < 6, "the work grew by {growths:.1?}");
        growths.push(time(&large, 1).div_duration_f64(time(&small, 3)));
    }
}

fn subkeys(prefix: &str, keys: usize, value: &str) -> Value {
    let subkeys: Map<_, _> = (0..keys)
        .map(|n| (format!("k{n:05}"), json!(value)))
        .collect();
    json!({ "path_prefix": prefix, "subkeys": subkeys }).into()
}

fn blocks(keys: usize, value: &str) -> Json {
    (0..keys)
        .map(|n| json!({ "path": format!("k{n:05}"), "value": value }))
        .collect()
}

#[test]
fn validation_is_linear_also_when_every_key_is_wrong() {
    let engine = &Engine::new(super::provider());
    for wrong in [false, true] {
        assert_linear(500, |keys| {
            let mut config = subkeys("app/", keys, "v");
            if wrong {
                let spoilt = Value::object(
                    config["subkeys"]
                        .entries()
                        .map(|(path, value)| (format!("/{path}"), value.clone())),
                );
                config.set("subkeys", spoilt);
            }
            move || {
                let found = engine.validate_resource("consul_key_prefix", &config);
                assert_eq!(found.unwrap().has_errors(), wrong);
            }
        });
    }
}

#[test]
fn a_plan_and_the_spelling_of_a_refresh_are_linear() {
    type Config = fn(usize, &str) -> Value;
    let engine = &Engine::new(super::provider());
    let configs: [(&str, Config); 3] = [
        ("consul_key_prefix", |keys, value| {
            subkeys("app/", keys, value)
        }),
        ("consul_key_prefix", |keys, value| {
            json!({ "path_prefix": "app/", "subkey": blocks(keys, value) }).into()
        }),
        ("consul_keys", |keys, value| {
            json!({ "key": blocks(keys, value) }).into()
        }),
    ];
    for (name, config) in configs {
        let types = &engine.provider.resources;
        let schema = &types
            .iter()
            .find(|kind| kind.names == [name])
            .unwrap()
            .schema;
        assert_linear(200, |keys| {
            let (old, new) = (config(keys, "old"), config(keys, "new"));
            move || {
                assert!(!engine.validate_resource(name, &new).unwrap().has_errors());
                let plan = engine.plan(name, &new, &old, Private::default());
                let planned = plan.now_or_never().unwrap().unwrap().value;
                assert_ne!(schema.keep_spelling(&planned, &old), old);
            }
        });
    }
}
