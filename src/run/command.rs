//! Reads Terraform's or OpenTofu's command line as they do.

/// The options of `plan` and `apply` that take the next word as their value.
const WITH_VALUE: [&str; 14] = [
    "backup",
    "exclude",
    "exclude-file",
    "generate-config-out",
    "lock-timeout",
    "out",
    "parallelism",
    "replace",
    "state",
    "state-out",
    "target",
    "target-file",
    "var",
    "var-file",
];

const USUAL_PARALLELISM: usize = 10;

/// `arguments` are those after the program's name.
pub fn is_plan(arguments: &[String]) -> bool {
    let command = arguments.iter().find(|word| !word.starts_with('-'));
    command.is_some_and(|command| command == "plan")
}

struct Line<'a> {
    command: &'a str,
    /// In their order, each with its value if it has one.
    options: Vec<(String, Option<String>)>,
    has_operand: bool,
}

fn parse(arguments: &[String], variable: impl Fn(&str) -> Option<String>) -> Line<'_> {
    let mut arguments = arguments.iter().skip_while(|word| word.starts_with('-'));
    let command = arguments.next().map_or("", String::as_str);
    let implied = [format!("TF_CLI_ARGS_{command}"), "TF_CLI_ARGS".into()];
    let implied = implied
        .iter()
        .filter_map(|name| shlex::split(&variable(name)?));
    let mut words = implied.flatten().chain(arguments.cloned()).peekable();
    let mut options = Vec::new();
    // The options end at the first other word.
    while let Some(word) = words.next_if(|it| it.starts_with('-') && it != "--") {
        let option = word.trim_start_matches('-');
        options.push(match option.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None if WITH_VALUE.contains(&option) => (option.to_owned(), words.next()),
            None => (option.to_owned(), None),
        });
    }
    Line {
        command,
        options,
        has_operand: words.any(|it| it != "--"),
    }
}

pub fn applies_saved_plan(arguments: &[String], variable: impl Fn(&str) -> Option<String>) -> bool {
    let line = parse(arguments, variable);
    line.command == "apply" && line.has_operand
}

/// `arguments` are those after the program's name, and `variable` reads its environment.
pub fn is_destroy(arguments: &[String], variable: impl Fn(&str) -> Option<String>) -> bool {
    let Line {
        command, options, ..
    } = parse(arguments, variable);
    if !matches!(command, "plan" | "apply") {
        return command == "destroy";
    }
    let last = options.iter().rfind(|(name, _)| name == "destroy");
    last.is_some_and(|(_, value)| {
        let value = value.as_deref().unwrap_or("true");
        matches!(value, "1" | "t" | "T" | "true" | "TRUE" | "True")
    })
}

pub fn parallelism(arguments: &[String], variable: impl Fn(&str) -> Option<String>) -> usize {
    let Line { options, .. } = parse(arguments, variable);
    let last = options.iter().rfind(|(name, _)| name == "parallelism");
    last.and_then(|(_, value)| value.as_ref()?.parse().ok())
        .unwrap_or(USUAL_PARALLELISM)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn reads(line: &str, environment: &str) -> bool {
        let variable = |name: &str| Some(environment.strip_prefix(name)?.strip_prefix('=')?.into());
        is_destroy(&shlex::split(line).unwrap(), variable)
    }

    #[test]
    fn a_destroy_is_told_from_a_command_that_only_holds_the_word() {
        for (line, environment, expected) in [
            ("destroy -auto-approve", "", true),
            ("-chdir=infra destroy", "", true),
            ("plan -out plan --destroy", "", true),
            ("apply -auto-approve -destroy=1", "", true),
            ("plan", "TF_CLI_ARGS_plan=-lock=false '-destroy'", true),
            ("apply", "TF_CLI_ARGS=-destroy", true),
            ("apply", "TF_CLI_ARGS_plan=-destroy", false),
            ("plan -destroy=false", "TF_CLI_ARGS_plan=-destroy", false),
            ("plan", "TF_CLI_ARGS_plan=-var 'a=b -destroy'", false),
            ("apply -var destroy=true", "", false),
            ("plan -out destroy", "", false),
            ("plan -out -destroy", "", false),
            ("apply destroy", "", false),
            ("-chdir=destroy apply", "", false),
            ("import a.b destroy", "", false),
            ("", "", false),
        ] {
            assert_eq!(reads(line, environment), expected, "{environment} {line}");
        }
    }

    #[test]
    fn a_plan_is_told_from_the_apply_of_a_file_of_that_name() {
        let plans = |line| is_plan(&shlex::split(line).unwrap());
        assert!(plans("plan") && plans("-chdir=apply plan -out x"));
        assert!(!plans("apply plan") && !plans("-chdir=plan apply") && !plans(""));
    }

    #[test]
    fn a_saved_plan_is_told_from_the_value_of_an_option() {
        let applies = |line| applies_saved_plan(&shlex::split(line).unwrap(), |_| None);
        assert!(applies("apply plan") && applies("-chdir=x apply -json -- plan"));
        assert!(!applies("apply -var a=b") && !applies("apply") && !applies("plan -out x"));
    }

    #[test]
    fn parallelism_is_the_last_that_is_given() {
        for (line, implied, expected) in [
            ("apply", "", 10),
            ("destroy -parallelism 1", "", 1),
            ("plan", "-parallelism=3", 3),
            ("plan --parallelism=2", "-parallelism=3", 2),
        ] {
            let variable = |name: &str| (name == "TF_CLI_ARGS").then(|| implied.into());
            assert_eq!(
                parallelism(&shlex::split(line).unwrap(), variable),
                expected
            );
        }
    }

    proptest! {
        #[test]
        fn no_value_of_an_option_makes_a_destroy(
            option in prop::sample::select(&WITH_VALUE[..]),
            value in "-{0,2}(destroy)?(=true)?[ 'é]?",
        ) {
            for words in [vec![format!("-{option}={value}")], vec![format!("-{option}"), value]] {
                let arguments = [vec!["apply".to_owned()], words].concat();
                prop_assert!(!is_destroy(&arguments, |_| None));
            }
        }
    }
}
