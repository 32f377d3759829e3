//! `/access/users` and `/access/password`.

use super::{ROOT, User, owner};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    router::{Call, Guard, Routes},
};
use serde_json::{Value, json};

const DETAILS: [&str; 5] = ["comment", "email", "firstname", "lastname", "keys"];
const MODIFY: &[&str] = &["User.Modify"];
const SEE: &[&str] = &["User.Modify", "Sys.Audit"];

pub fn routes(routes: &mut Routes) {
    const USER: &str = "/access/users/{userid}";
    routes.get("/access/users", list);
    routes.get(USER, read).guard(Guard::Custom(|cluster, call| {
        check_manages(cluster, call, SEE)
    }));
    let may_create = |cluster: &Cluster, call: &Call| {
        check_realm(cluster, call).and_then(|()| check_groups_param(cluster, call))
    };
    routes
        .post("/access/users", |cluster, call| {
            cluster.edit_users(call, "create user failed", create)
        })
        .guard(Guard::Custom(may_create));
    routes
        .put(USER, |cluster, call| {
            cluster.edit_users(call, "update user failed", update)
        })
        .guard(Guard::Custom(|cluster, call| {
            check_manages(cluster, call, MODIFY)?;
            if call.has("groups") {
                check_groups_param(cluster, call)
            } else {
                Ok(())
            }
        }));
    let may_delete = |cluster: &Cluster, call: &Call| {
        check_realm(cluster, call).and_then(|()| check_manages(cluster, call, MODIFY))
    };
    routes
        .delete(USER, |cluster, call| {
            cluster.edit_users(call, "delete user failed", delete)
        })
        .guard(Guard::Custom(may_delete));
    routes
        .put("/access/password", change_password)
        .without_tokens()
        .guard(Guard::Custom(|cluster, call| {
            if call.get("userid") != Some(&call.user) {
                check_realm(cluster, call).map_err(|_| Error::denied())?;
            }
            check_self_or_manages(cluster, call)
        }));
}

fn realm(user: &str) -> &str {
    user.rsplit('@').next().unwrap_or_default()
}

pub fn existing<'a>(cluster: &'a Cluster, id: &str) -> Result<&'a User> {
    cluster
        .access
        .users
        .get(id)
        .ok_or_else(|| Error::new(format!("no such user ('{id}')")))
}

fn check_realm(cluster: &Cluster, call: &Call) -> Result<()> {
    cluster.check(
        call,
        &format!("/access/realm/{}", realm(call.required("userid")?)),
        &["Realm.AllocateUser"],
    )
}

fn manages(cluster: &Cluster, call: &Call, user: &User, privileges: &[&str]) -> bool {
    cluster.may(call, "/access/groups", privileges)
        || user
            .groups
            .iter()
            .any(|group| cluster.may(call, &format!("/access/groups/{group}"), privileges))
}

/// Tells a missing user apart before it looks at privileges, as Proxmox does.
fn check_manages(cluster: &Cluster, call: &Call, privileges: &[&str]) -> Result<()> {
    if manages(
        cluster,
        call,
        existing(cluster, call.required("userid")?)?,
        privileges,
    ) {
        Ok(())
    } else {
        Err(Error::denied())
    }
}

pub fn check_self_or_manages(cluster: &Cluster, call: &Call) -> Result<()> {
    if call.get("userid") == Some(&call.user) {
        Ok(())
    } else {
        check_manages(cluster, call, MODIFY).map_err(|_| Error::denied())
    }
}

fn check_groups_param(cluster: &Cluster, call: &Call) -> Result<()> {
    let groups = call.list("groups");
    let on_each = !groups.is_empty()
        && groups
            .iter()
            .all(|group| cluster.may(call, &format!("/access/groups/{group}"), MODIFY));
    if on_each || cluster.may(call, "/access/groups", MODIFY) {
        Ok(())
    } else {
        Err(Error::denied())
    }
}

fn describe(user: &User) -> Value {
    let mut reply = json!(user.details);
    (reply["enable"], reply["expire"]) = (json!(u8::from(!user.disabled)), json!(user.expire));
    reply
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let wanted = |(id, user): &(&String, &User)| {
        (**id == call.user || manages(cluster, call, user, SEE))
            && call.flag_or("enabled", !user.disabled) != user.disabled
    };
    let entry = |(id, user): (&String, &User)| {
        let mut entry = describe(user);
        entry["userid"] = json!(id);
        // A user can be made in a realm that does not exist.
        if matches!(realm(id), "pam" | "pve") {
            entry["realm-type"] = realm(id).into();
        }
        if call.flag("full") {
            entry["groups"] = user
                .groups
                .iter()
                .cloned()
                .collect::<Vec<_>>()
                .join(",")
                .into();
            entry["tokens"] = if user.tokens.is_empty() {
                Value::Null
            } else {
                super::tokens::listing(user)
            };
        }
        entry
    };
    Ok(cluster
        .access
        .users
        .iter()
        .filter(wanted)
        .map(entry)
        .collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let user = existing(cluster, call.required("userid")?)?;
    let mut reply = describe(user);
    reply["groups"] = json!(user.groups);
    let tokens = user
        .tokens
        .iter()
        .map(|(name, token)| (name, token.describe()));
    reply["tokens"] = if user.tokens.is_empty() {
        Value::Null
    } else {
        tokens.collect()
    };
    Ok(reply)
}

/// A `pam` password belongs to a system account, and the only one here is root.
fn check_password_store(id: &str) -> Result<()> {
    match realm(id) {
        "pam" if id != ROOT => die(format!(
            "change password failed: user '{}' does not exist",
            id.trim_end_matches("@pam")
        )),
        "pam" | "pve" => Ok(()),
        other => die(format!("auth domain '{other}' does not exist")),
    }
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.required("userid")?;
    if cluster.access.users.contains_key(id) {
        return die(format!("user '{id}' already exists"));
    }
    if call.has("password") {
        check_password_store(id)?;
    }
    store(
        cluster,
        call,
        User {
            password: call.text("password"),
            ..User::default()
        },
    )
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let user = existing(cluster, call.required("userid")?)?.clone();
    store(cluster, call, user)
}

fn store(cluster: &mut Cluster, call: &Call, mut user: User) -> Result<()> {
    user.disabled = !call.flag_or("enable", !user.disabled);
    user.expire = call.number("expire")?.unwrap_or(user.expire);
    if call.has("groups") && !call.flag("append") {
        user.groups.clear();
    }
    for group in call.list("groups") {
        if !cluster.access.groups.contains_key(group) {
            return die(format!("no such group '{group}'"));
        }
        user.groups.insert(group.to_owned());
    }
    user.details.extend(
        DETAILS
            .iter()
            .filter_map(|key| Some((key.to_string(), call.get(key)?.trim_matches(' ').to_owned()))),
    );
    user.details.retain(|_, value| !value.is_empty());
    cluster
        .access
        .users
        .insert(call.required("userid")?.to_owned(), user);
    Ok(())
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.required("userid")?;
    if id != ROOT {
        cluster.access.users.remove(id);
    }
    cluster
        .access
        .acl
        .retain(|grant, _| owner(&grant.subject) != id);
    Ok(())
}

fn change_password(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let id = call.required("userid")?;
    existing(cluster, id)?;
    if !call.is_root() {
        if id != call.user && realm(id) == "pam" {
            return Err(Error::denied());
        }
        let confirmation = call.get("confirmation-password").ok_or_else(|| {
            Error::param(
                "confirmation-password",
                "password is required to modify user",
            )
        })?;
        if existing(cluster, &call.user)?.password.as_deref() != Some(confirmation) {
            return die("invalid credentials");
        }
    }
    check_password_store(id)?;
    cluster
        .access
        .users
        .entry(id.to_owned())
        .and_modify(|user| user.password = call.text("password"));
    Ok(Value::Null)
}
