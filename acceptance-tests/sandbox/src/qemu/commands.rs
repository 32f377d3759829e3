//! The few coreutils that a guest can run. There is no shell, and modes are octal only.

use super::arguments::{Arguments, mode};
use crate::guest::files::{GuestFile, Io, NOT_FOUND, System, absolute, parent};

#[derive(Default)]
pub struct Exit {
    pub code: u8,
    pub out: Vec<u8>,
    pub err: String,
}

/// What the command printed, or its complaint.
type Outcome = Result<Vec<u8>, String>;
type Program = fn(&mut System, &Arguments) -> Outcome;

/// A name, the short options that it takes alone, those that take a value, and the program.
const PROGRAMS: [(&str, &str, &str, Program); 10] = [
    ("cat", "", "", cat),
    ("chgrp", "h", "", chgrp),
    ("chmod", "", "", chmod),
    ("chown", "h", "", chown),
    ("install", "DdT", "gmo", install),
    ("mkdir", "p", "m", mkdir),
    ("mv", "fT", "", mv),
    ("rm", "fr", "", rm),
    ("stat", "L", "c", stat),
    ("touch", "", "", touch),
];

/// `None` if there is no such program.
pub fn run(system: &mut System, command: &[&str], input: &[u8]) -> Option<Exit> {
    let (program, words) = command.split_first()?;
    let name = program
        .strip_prefix("/usr/bin/")
        .or(program.strip_prefix("/bin/"))
        .unwrap_or(program);
    if name == "test" {
        return Some(test(system, words));
    }
    let (_, flags, valued, program) = PROGRAMS.iter().find(|(known, ..)| *known == name)?;
    Some(
        match Arguments::parse(words, flags, valued, input)
            .and_then(|arguments| program(system, &arguments))
        {
            Ok(out) => Exit {
                out,
                ..Exit::default()
            },
            Err(complaint) => Exit {
                code: 1,
                err: format!("{name}: {complaint}\n"),
                ..Exit::default()
            },
        },
    )
}

fn each(paths: &[&str], failure: &str, mut action: impl FnMut(&str) -> Io<Vec<u8>>) -> Outcome {
    let outputs = paths
        .iter()
        .map(|path| action(path).map_err(|why| format!("{failure}'{path}': {why}")));
    Ok(outputs.collect::<Result<Vec<_>, _>>()?.concat())
}

fn quietly(paths: &[&str], failure: &str, mut action: impl FnMut(&str) -> Io) -> Outcome {
    each(paths, failure, |path| action(path).map(|()| Vec::new()))
}

/// The name of a user or a group, or the number if it has none.
fn account(system: &System, kind: &str, text: &str) -> Result<String, String> {
    let known = system
        .users
        .iter()
        .find(|(name, id)| *name == text || id.to_string() == text);
    let unnamed = text.parse::<u32>().ok().map(|id| id.to_string());
    known
        .map(|(name, _)| name.clone())
        .or(unnamed)
        .ok_or(format!("invalid {kind}: '{text}'"))
}

fn cat(system: &mut System, arguments: &Arguments) -> Outcome {
    each(&arguments.operands, "", |path| {
        system.read(path).map(<[u8]>::to_vec)
    })
}

fn touch(system: &mut System, arguments: &Arguments) -> Outcome {
    quietly(&arguments.operands, "cannot touch ", |path| {
        system.create(path, GuestFile::new(0o644)).map(drop)
    })
}

fn chmod(system: &mut System, arguments: &Arguments) -> Outcome {
    let (text, paths) = arguments.split()?;
    let mode = mode(text)?;
    quietly(paths, "cannot access ", |path| {
        system.entry(path).map(|file| file.mode = mode)
    })
}

fn chown(system: &mut System, arguments: &Arguments) -> Outcome {
    let (spec, paths) = arguments.split()?;
    match spec.split_once(':') {
        Some((user, "")) => give(system, paths, user, user),
        Some((user, group)) => give(system, paths, user, group),
        None => give(system, paths, spec, ""),
    }
}

fn chgrp(system: &mut System, arguments: &Arguments) -> Outcome {
    let (group, paths) = arguments.split()?;
    give(system, paths, "", group)
}

/// An empty user or group is left as it is.
fn give(system: &mut System, paths: &[&str], user: &str, group: &str) -> Outcome {
    let resolve = |kind, text: &str| {
        (!text.is_empty())
            .then(|| account(system, kind, text))
            .transpose()
    };
    let (user, group) = (resolve("user", user)?, resolve("group", group)?);
    quietly(paths, "cannot access ", |path| {
        let file = system.entry(path)?;
        file.owner = user.clone().unwrap_or(file.owner.clone());
        file.group = group.clone().unwrap_or(file.group.clone());
        Ok(())
    })
}

fn install(system: &mut System, arguments: &Arguments) -> Outcome {
    let resolve = |kind, letter| {
        account(
            system,
            kind,
            arguments.options.get(&letter).unwrap_or(&"root"),
        )
    };
    let new = GuestFile {
        owner: resolve("user", 'o')?,
        group: resolve("group", 'g')?,
        ..GuestFile::new(arguments.mode_or(0o755)?)
    };
    if arguments.has('d') {
        return quietly(&arguments.operands, "cannot create directory ", |path| {
            system.create_directories(path)?;
            system.entry(path).map(|entry| {
                *entry = GuestFile {
                    is_directory: true,
                    ..new.clone()
                }
            })
        });
    }
    let (source, destination) = arguments.source_and_destination(system)?;
    let content = match source {
        "/dev/null" => Vec::new(),
        "/dev/stdin" => arguments.input.to_vec(),
        _ => each(&[source], "cannot stat ", |path| {
            system.read(path).map(<[u8]>::to_vec)
        })?,
    };
    quietly(&[&destination], "cannot create regular file ", |path| {
        if arguments.has('D') {
            system.create_directories(&parent(path))?;
        }
        let mode_when_written = (!content.is_empty()).then_some(0o600);
        replace(
            system,
            path,
            GuestFile {
                content: content.clone(),
                mode_when_written,
                ..new.clone()
            },
        )
    })
}

fn replace(system: &mut System, path: &str, file: GuestFile) -> Io {
    match system.create(path, file.clone())? {
        entry if entry.is_directory => Err("Is a directory"),
        entry => {
            *entry = file;
            Ok(())
        }
    }
}

fn mkdir(system: &mut System, arguments: &Arguments) -> Outcome {
    let mode = arguments.mode_or(0o755)?;
    quietly(&arguments.operands, "cannot create directory ", |path| {
        match system.entry(path) {
            Ok(entry) if entry.is_directory && arguments.has('p') => return Ok(()),
            Ok(_) => return Err("File exists"),
            Err(_) if arguments.has('p') => system.create_directories(&parent(path))?,
            Err(_) => {}
        }
        system.create(path, GuestFile::directory(mode)).map(drop)
    })
}

fn mv(system: &mut System, arguments: &Arguments) -> Outcome {
    let (source, destination) = arguments.source_and_destination(system)?;
    quietly(&[source], "cannot move ", |path| {
        system.read(path)?;
        let file = system.entry(path)?.clone();
        replace(system, &destination, file)?;
        system
            .files
            .retain(|known, _| *known != absolute(path) || *known == destination);
        Ok(())
    })
}

fn rm(system: &mut System, arguments: &Arguments) -> Outcome {
    quietly(&arguments.operands, "cannot remove ", |path| {
        match system.entry(path) {
            Ok(entry) if entry.is_directory && !arguments.has('r') => return Err("Is a directory"),
            Err(_) if !arguments.has('f') => return Err(NOT_FOUND),
            _ => {}
        }
        let inside = format!("{}/", absolute(path));
        system
            .files
            .retain(|known, _| !format!("{known}/").starts_with(&inside));
        Ok(())
    })
}

fn stat(system: &mut System, arguments: &Arguments) -> Outcome {
    let format = arguments
        .options
        .get(&'c')
        .ok_or("the sandbox needs a --format")?;
    each(&arguments.operands, "cannot statx ", |path| {
        let file = system.entry(path)?.clone();
        let id = |name: &String| system.users.get(name).map_or(name.clone(), u32::to_string);
        let name = |name: &String| {
            if system.users.contains_key(name) {
                name.clone()
            } else {
                "UNKNOWN".to_owned()
            }
        };
        let field = |letter| match letter {
            Some('a') => format!("{:o}", file.mode),
            Some('F') if file.is_directory => "directory".to_owned(),
            Some('F') if file.content.is_empty() => "regular empty file".to_owned(),
            Some('F') => "regular file".to_owned(),
            Some('G') => name(&file.group),
            Some('g') => id(&file.group),
            Some('n') => path.to_owned(),
            Some('s') => file.content.len().to_string(),
            Some('U') => name(&file.owner),
            Some('u') => id(&file.owner),
            _ => "?".to_owned(),
        };
        let (mut line, mut letters) = (String::new(), format.chars());
        while let Some(letter) = letters.next() {
            line += &if letter == '%' {
                field(letters.next())
            } else {
                letter.to_string()
            };
        }
        Ok(format!("{line}\n").into_bytes())
    })
}

fn test(system: &mut System, words: &[&str]) -> Exit {
    let (negated, words) = words
        .strip_prefix(&["!"])
        .map_or((false, words), |rest| (true, rest));
    let holds = match words {
        ["-e", path] => system.entry(path).is_ok(),
        ["-f", path] => system.read(path).is_ok(),
        ["-s", path] => system.read(path).is_ok_and(|content| !content.is_empty()),
        ["-d", path] => system.entry(path).is_ok_and(|entry| entry.is_directory),
        ["-L" | "-h", _] => false,
        _ => {
            return Exit {
                code: 2,
                err: "test: unary operator expected\n".to_owned(),
                ..Exit::default()
            };
        }
    };
    Exit {
        code: u8::from(holds == negated),
        ..Exit::default()
    }
}
