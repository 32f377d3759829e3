//! What in a project's configuration and states the other provider would not take.

use anyhow::{Result, ensure};
use pve::api::Fields;
use serde_json::Value as Json;

use super::project::{Project, Trial};

fn in_configuration(trial: &Trial) -> Result<Vec<String>> {
    let diagnostics = trial.validate()?;
    let errors = diagnostics
        .rows()
        .iter()
        .filter(|it| it.text("severity") == "error");
    let line = |error: &Json| {
        let place = match &error["range"] {
            Json::Null => String::new(),
            range => format!(
                "{}:{}: ",
                range.text("filename"),
                range["start"].text("line")
            ),
        };
        let detail = error.text("detail").replace('\n', " ");
        format!("{place}{}. {detail}", error.text("summary"))
    };
    Ok(errors.map(line).collect())
}

fn in_state(trial: &Trial, resource: &Json) -> Option<String> {
    let kind = resource.text("type");
    let schema = trial.schema_of(&resource.text("provider"))?;
    let schema = &schema["resource_schemas"][&kind];
    let stored = resource["instances"]
        .rows()
        .iter()
        .filter_map(|it| it.int("schema_version"))
        .max()?;
    let problem = match schema {
        _ if resource.text("mode") != "managed" => return None,
        Json::Null => "has no such type",
        _ if Some(stored) > schema.int("version") => "has an older form of this type",
        _ => return None,
    };
    let module = resource["module"].as_str().map(|it| format!("{it}."));
    Some(format!(
        "{}{kind}.{}: the other provider {problem}",
        module.unwrap_or_default(),
        resource.text("name")
    ))
}

/// Fails with a list of the obstacles. Otherwise tells whether a state holds an identity.
pub fn examine(project: &Project, trial: &Trial, is_way_back: bool) -> Result<bool> {
    let (mut obstacles, mut has_identities) = (in_configuration(trial)?, false);
    for (workspace, state) in project.states()? {
        for resource in state["resources"].rows() {
            obstacles.extend(
                in_state(trial, resource).map(|it| format!("state of workspace {workspace}, {it}")),
            );
            has_identities |= trial.schema_of(&resource.text("provider")).is_some()
                && (resource["instances"].rows().iter()).any(|it| !it["identity"].is_null());
        }
    }
    let lacks_init = obstacles.iter().any(|it| it.contains(" init"));
    let advice = match is_way_back {
        _ if lacks_init => "Run `init` first.",
        true => {
            "Only this provider has these. Remove them and apply, or forget them with `state rm`; then switch back."
        }
        false => {
            "Keep these under the original in a project of their own, or leave one provider out with --only."
        }
    };
    ensure!(
        obstacles.is_empty(),
        "this project cannot switch:\n\n  {}\n\n{advice}",
        obstacles.join("\n  ")
    );
    Ok(has_identities)
}
