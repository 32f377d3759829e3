//! A user's API tokens.

use super::{
    Token, User,
    users::{self, check_self_or_manages},
};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    router::{Call, Guard, Handler, Routes},
};
use serde_json::{Value, json};

pub fn routes(routes: &mut Routes) {
    const TOKEN: &str = "/access/users/{userid}/token/{tokenid}";
    let table: [(_, _, Handler); 5] = [
        ("GET", "/access/users/{userid}/token", |cluster, call| {
            Ok(listing(users::existing(cluster, call.required("userid")?)?))
        }),
        ("GET", TOKEN, |cluster, call| {
            Ok(existing(cluster, call)?.describe())
        }),
        ("POST", TOKEN, create),
        ("PUT", TOKEN, update),
        ("DELETE", TOKEN, delete),
    ];
    for (method, path, handler) in table {
        routes
            .add(method, path, handler)
            .guard(Guard::Custom(check_self_or_manages));
    }
}

impl Token {
    pub fn new(privsep: bool) -> Self {
        Self {
            secret: uuid::Uuid::new_v4().to_string(),
            privsep,
            expire: 0,
            comment: None,
        }
    }

    pub(super) fn describe(&self) -> Value {
        let mut reply = json!({"privsep": u8::from(self.privsep), "expire": self.expire});
        if let Some(comment) = &self.comment {
            reply["comment"] = json!(comment);
        }
        reply
    }
}

pub fn listing(user: &User) -> Value {
    let entry = |(name, token): (&String, &Token)| {
        let mut entry = token.describe();
        entry["tokenid"] = json!(name);
        entry
    };
    user.tokens.iter().map(entry).collect()
}

fn full_id(call: &Call) -> Result<String> {
    Ok(format!(
        "{}!{}",
        call.required("userid")?,
        call.required("tokenid")?
    ))
}

pub fn missing(id: &str) -> Error {
    let (user, name) = id.split_once('!').unwrap_or((id, ""));
    Error::new(format!("no such token '{name}' for user '{user}'"))
}

fn existing<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a Token> {
    users::existing(cluster, call.required("userid")?)?;
    let id = full_id(call)?;
    cluster.access.token(&id).ok_or_else(|| missing(&id))
}

/// The reply echoes the parameters as they came, so these numbers are strings.
fn store(cluster: &mut Cluster, call: &Call, mut token: Token, failure: &str) -> Result<Value> {
    cluster
        .lock_shared(call, "file-user_cfg")
        .map_err(|error| error.context(failure))?;
    token.privsep = call.flag_or("privsep", token.privsep);
    token.expire = call.number("expire")?.unwrap_or(token.expire);
    if call.has("comment") || call.list("delete").contains(&"comment") {
        token.comment = call.trimmed("comment");
    }
    let mut reply = token.describe();
    for key in ["privsep", "expire"]
        .into_iter()
        .filter(|key| call.has(key))
    {
        reply[key] = call.get(key).into();
    }
    if let Some(user) = cluster.access.users.get_mut(call.required("userid")?) {
        user.tokens
            .insert(call.required("tokenid")?.to_owned(), token);
    }
    Ok(reply)
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    if users::existing(cluster, call.required("userid")?)?
        .tokens
        .contains_key(call.required("tokenid")?)
    {
        return Err(Error::param("tokenid", "Token already exists."));
    }
    let token = Token::new(true);
    let secret = token.secret.clone();
    let mut info = store(cluster, call, token, "generating token failed")?;
    if let Some(info) = info.as_object_mut().filter(|_| !call.has("expire")) {
        info.remove("expire");
    }
    Ok(json!({"value": secret, "full-tokenid": full_id(call)?, "info": info}))
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    const FAILURE: &str = "updating token info failed";
    let token = existing(cluster, call)?.clone();
    if let Some(key) = call
        .list("delete")
        .into_iter()
        .find(|key| *key != "comment")
    {
        return Err(Error::param("delete", format!("unknown option '{key}'")).context(FAILURE));
    }
    store(cluster, call, token, FAILURE)
}

fn delete(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    existing(cluster, call)?;
    cluster.edit_users(call, "deleting token failed", |cluster, call| {
        let id = full_id(call)?;
        cluster.access.acl.retain(|grant, _| grant.subject != id);
        if let Some(user) = cluster.access.users.get_mut(call.required("userid")?) {
            user.tokens.remove(call.required("tokenid")?);
        }
        Ok(())
    })
}
