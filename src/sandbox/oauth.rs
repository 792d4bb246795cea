//! Google's token endpoint.

use std::collections::HashMap;
use std::time::Duration;

use aws_lc_rs::signature::RSA_PKCS1_2048_8192_SHA256;
use serde_json::json;

use super::credentials::{ACCOUNT, now_seconds, read_jwt};
use super::faults::Answer;
use super::request::Request;
use super::service::Service;
use super::state::Sandbox;

const USUAL_LIFE_SECONDS: u64 = 3599;

/// Returns the life of a new access token, which a fault may shorten.
pub fn token_life_seconds(sandbox: &Sandbox) -> u64 {
    sandbox.faults[&Service::Oauth]
        .borrow()
        .token_life_seconds
        .unwrap_or(u64::MAX)
        .min(USUAL_LIFE_SECONDS)
}

pub fn judge(sandbox: &Sandbox, request: &Request) -> Result<Answer, Answer> {
    let refuse = |error, description| {
        Answer::new(
            400,
            json!({"error": error, "error_description": description}),
        )
    };
    let form: HashMap<_, _> = form_urlencoded::parse(&request.body).collect();
    if form
        .get("grant_type")
        .is_none_or(|grant| grant != "urn:ietf:params:oauth:grant-type:jwt-bearer")
    {
        return Err(refuse("unsupported_grant_type", "Invalid grant_type"));
    }
    let key = sandbox.credentials.account_key.public_key_raw();
    let claims = form
        .get("assertion")
        .and_then(|jwt| read_jwt(jwt, &RSA_PKCS1_2048_8192_SHA256, key));
    let claims = claims.ok_or_else(|| refuse("invalid_grant", "Invalid JWT Signature."))?;
    let [issued, expires] = ["iat", "exp"].map(|name| claims[name].as_i64().unwrap_or(0));
    let now = now_seconds();
    let is_valid = claims["header"]["alg"] == "RS256"
        && claims["iss"] == ACCOUNT
        && claims["aud"] == "https://oauth2.googleapis.com/token"
        && claims["scope"]
            .as_str()
            .is_some_and(|scope| scope.contains("/auth/firebase.messaging"))
        && (issued - 300..expires).contains(&now)
        && expires - issued <= 3600;
    if !is_valid {
        return Err(refuse(
            "invalid_grant",
            "Invalid JWT: check iss, aud, scope, iat and exp.",
        ));
    }
    let life = token_life_seconds(sandbox);
    let token = sandbox.access_tokens.issue(Duration::from_secs(life));
    Ok(Answer::new(
        200,
        json!({"access_token": token, "expires_in": life, "token_type": "Bearer"}),
    ))
}
