//! `sasl.jaas.config`: `MODULE FLAG name=value ... ;`. It holds a password, so no error quotes from it.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Peekable;
use std::str::Chars;

use super::secret::Secret;
use super::value::Value;

#[derive(Clone, Debug, Default)]
pub(crate) struct Jaas {
    pub(super) username: Option<String>,
    pub(super) password: Option<Secret>,
    pub(super) options: Options,
}

/// Those for OIDC and MSK IAM. `Debug` shows none.
#[derive(Clone, Default)]
pub(super) struct Options(pub(super) BTreeMap<String, String>);

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} hidden]", self.0.len())
    }
}

const OIDC_OPTIONS: &str = "clientId clientSecret scope ssl.protocol ssl.enabled.protocols ssl.key.password";
const OIDC_PREFIXES: [&str; 3] = ["extension_", "ssl.keystore.", "ssl.truststore."];
const AWS_OPTIONS: &str = "awsProfileName awsRoleArn awsRoleSessionName awsRoleExternalId awsRoleAccessKeyId \
    awsRoleSecretAccessKey awsRoleSessionToken awsStsRegion awsAddDefaultProviders awsDebugCreds awsMaxRetries \
    awsMaxBackOffTimeMs";
/// Java has these. Any other name isn't repeated, since it may be a part of a password.
const UNSUPPORTED_OPTIONS: [&str; 5] =
    ["awsShouldUseFips", "awsMskRegionProvider", "ssl.", "unsecuredLogin", "oauth."];

#[derive(PartialEq)]
enum Token {
    Text(String),
    Equals,
    End,
}

impl Value for Jaas {
    fn parse(text: &str) -> Result<Self, String> {
        let tokens = tokenize(text)?;
        // Java insists on the semicolon, but it is often lost in a shell.
        let tokens = tokens.strip_suffix(&[Token::End]).unwrap_or(&tokens);
        if tokens.contains(&Token::End) {
            return Err("expected one login module, ended by one semicolon".into());
        }
        let [Token::Text(module), Token::Text(flag), options @ ..] = tokens else {
            return Err("expected a login module, then `required`, then its options".into());
        };
        if !["required", "requisite", "sufficient", "optional"]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(flag))
        {
            return Err("expected `required` after the login module".into());
        }
        // By the class's own name, because some distributions move Kafka's packages.
        let (takes_oidc, takes_aws) = match module.rsplit('.').next() {
            Some("PlainLoginModule" | "ScramLoginModule") => (false, false),
            Some("OAuthBearerLoginModule") => (true, true),
            Some("IAMLoginModule") => (false, true),
            Some("Krb5LoginModule") => return Err("GSSAPI (Kerberos) is not supported".into()),
            _ => {
                let known = "PlainLoginModule, ScramLoginModule, OAuthBearerLoginModule and IAMLoginModule";
                return Err(format!("only {known} are supported"));
            }
        };
        let is_kept = |name: &str| {
            let is_in = |list: &str| list.split(' ').any(|listed| listed == name);
            takes_oidc && (is_in(OIDC_OPTIONS) || OIDC_PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
                || takes_aws && is_in(AWS_OPTIONS)
        };

        let mut jaas = Self::default();
        for (number, option) in (1..).zip(options.chunks(3)) {
            let [Token::Text(name), Token::Equals, Token::Text(value)] = option else {
                return Err(format!("option {number} is not of the form name=\"value\""));
            };
            match name.as_str() {
                "username" => jaas.username = Some(value.clone()),
                "password" => jaas.password = Some(Secret(value.clone())),
                "tokenauth" if value.eq_ignore_ascii_case("true") => {
                    return Err("delegation tokens are not supported".into());
                }
                // These matter only to a broker, or to Kerberos.
                name if name.starts_with("user_") || ["serviceName", "tokenauth"].contains(&name) => {}
                "awsShouldUseFips" if value != "true" => {}
                name if is_kept(name) => drop(jaas.options.0.insert(name.into(), value.clone())),
                name => {
                    let known = UNSUPPORTED_OPTIONS.iter().find(|known| name.starts_with(**known));
                    let shown = known.map(|known| format!(" ({known}*)")).unwrap_or_default();
                    return Err(format!("option {number}{shown} is not supported for this login module"));
                }
            }
        }
        Ok(jaas)
    }
}

fn tokenize(text: &str) -> Result<Vec<Token>, String> {
    let (mut chars, mut tokens) = (text.chars().peekable(), Vec::new());
    while let Some(c) = chars.next() {
        match c {
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::End),
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut chars, c)?)),
            '/' if chars.next_if_eq(&'/').is_some() => while chars.next_if(|c| *c != '\n').is_some() {},
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next().ok_or("a comment is not closed")? != '*'
                    || chars.next_if_eq(&'/').is_none()
                {}
            }
            '“' | '”' | '‘' | '’' => return Err("it has typographic quotes; use \"".into()),
            c if c.is_whitespace() => {}
            c => {
                let rest =
                    std::iter::from_fn(|| chars.next_if(|c| !c.is_whitespace() && !"=;\"'".contains(*c)));
                tokens.push(Token::Text([c].into_iter().chain(rest).collect()));
            }
        }
    }
    Ok(tokens)
}

/// With the escapes of Java's `StreamTokenizer`.
fn quoted(chars: &mut Peekable<Chars<'_>>, quote: char) -> Result<String, String> {
    let mut text = String::new();
    loop {
        let mut next = || chars.next().ok_or("a quote is not closed");
        text.push(match next()? {
            c if c == quote => return Ok(text),
            '\\' => match next()? {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                first @ '0'..='7' => {
                    let more = std::iter::from_fn(|| chars.next_if(|c| c.is_digit(8)))
                        .take(if first <= '3' { 2 } else { 1 });
                    char::from(
                        [first]
                            .into_iter()
                            .chain(more)
                            .fold(0, |code, digit| code * 8 + (digit as u8 - b'0')),
                    )
                }
                c => c,
            },
            c => c,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_quotes_escapes_comments_and_bare_words() {
        let cases = [
            (r#"username="a b" password="p=;\"\\\101\t";"#, "a b", "p=;\"\\A\t"),
            ("/* * / */ username = 'a\"' // password=\"old\"\n password=p@ss/1 ;", "a\"", "p@ss/1"),
            (r#"serviceName="kafka" password="" username="ü" user_b="c""#, "ü", ""),
        ];
        for (options, username, password) in cases {
            let jaas = Jaas::parse(&format!(
                "org.apache.kafka.common.security.scram.ScramLoginModule REQUIRED {options}"
            ))
            .unwrap();
            assert_eq!((&*jaas.username.unwrap(), &*jaas.password.unwrap().0), (username, password));
        }
    }
}
