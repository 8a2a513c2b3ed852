//! The settings, from the environment and `config/.env`. Every complaint names its variable, and
//! none repeats a value that may be a password.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fmt, fs, io};

use tidewheel::tls::ClientConfig;

const FILE: &str = "config/.env";
const NAMES: [&str; 14] = [
    "APP_HOST",
    "APP_PORT",
    "DB_HOST",
    "DB_PORT",
    "DB_USERNAME",
    "DB_PASSWORD",
    "DB_NAME",
    "DB_TLS",
    "DB_TLS_CA",
    "REDIS_HOST",
    "REDIS_PORT",
    "REDIS_PASSWORD",
    "REDIS_TLS",
    "REDIS_TLS_CA",
];

pub struct Settings {
    /// `None` is loopback, for local names only.
    pub host: Option<String>,
    pub port: u16,
    pub backend: Backend,
}

#[derive(Clone)]
pub enum Backend {
    Sqlite(PathBuf),
    Mysql { mysql: Box<Mysql>, redis: redis_link::Server },
}

#[derive(Clone)]
pub struct Mysql {
    pub host: String,
    pub port: u16,
    pub username: String,
    pub password: String,
    pub database: String,
    pub tls: Option<Tls>,
}

/// A connection is encrypted, and the server's certificate and name are checked.
#[derive(Clone)]
pub struct Tls {
    /// A file with the certificate of a private authority.
    pub authority: Option<PathBuf>,
}

impl Tls {
    /// Naming an authority turns TLS on, so that it is never named and then not used.
    fn from_settings(
        name: &str,
        switch: Option<String>,
        authority: Option<String>,
    ) -> io::Result<Option<Self>> {
        let complaint = match (switch.map(|text| text.to_lowercase()).as_deref(), authority) {
            (None | Some("false"), None) => return Ok(None),
            (Some("true"), None) => return Ok(Some(Self { authority: None })),
            (None | Some("true"), Some(path)) => match ClientConfig::trusting_file(&path) {
                Ok(_) => return Ok(Some(Self { authority: Some(path.into()) })),
                Err(error) => format!("{error}; check {name}_CA"),
            },
            (Some("false"), Some(_)) => format!("{name}_CA is set, so {name} must be true"),
            _ => format!("{name} must be true or false"),
        };
        Err(io::Error::other(complaint))
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(formatter, "the SQLite file {}", path.display()),
            Self::Mysql { mysql, .. } => write!(formatter, "the MySQL database {}", mysql.database),
        }
    }
}

impl Settings {
    pub fn load() -> io::Result<Self> {
        let mut variables = match fs::read(FILE) {
            Ok(bytes) => parse_file(&bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Variables::new()),
            Err(error) => Err(io::Error::other(format!("cannot read {FILE}: {error}"))),
        }?;
        for name in NAMES {
            match env::var(name) {
                Ok(value) => _ = variables.insert(name.to_owned(), value),
                Err(env::VarError::NotPresent) => {}
                Err(_) => return Err(io::Error::other(format!("{name} is not UTF-8 text"))),
            }
        }
        Self::from_variables(&variables)
    }

    pub fn from_variables(variables: &Variables) -> io::Result<Self> {
        let text = |name: &str| match variables.get(name).map(|value| value.trim()) {
            Some("") => Err(io::Error::other(format!("{name} is empty; fill it in or remove it"))),
            value => Ok(value.map(str::to_owned)),
        };
        let port = |name: &str, lowest: u16, default: u16| {
            let port = text(name)?.map_or(Some(default), |text| text.parse().ok());
            port.filter(|port| *port >= lowest).ok_or_else(|| {
                io::Error::other(format!("{name} must be a number from {lowest} to 65535"))
            })
        };
        let tls = |name: &str| Tls::from_settings(name, text(name)?, text(&format!("{name}_CA"))?);

        // Any one of them shows that MySQL was meant, and SQLite would be a silent surprise.
        let backend = match variables.keys().find(|name| !name.starts_with("APP_")) {
            None => Backend::Sqlite("comments.db".into()),
            Some(given) => {
                let mut missing = vec!["DB_HOST", "DB_USERNAME", "DB_PASSWORD", "DB_NAME"];
                missing.retain(|name| !variables.contains_key(*name));
                if !missing.is_empty() {
                    let missing = missing.join(", ");
                    let complaint =
                        format!("{given} is set, so MySQL is meant; also set {missing}");
                    return Err(io::Error::other(complaint));
                }
                let mysql = Mysql {
                    host: text("DB_HOST")?.unwrap_or_default(),
                    port: port("DB_PORT", 1, 3306)?,
                    username: text("DB_USERNAME")?.unwrap_or_default(),
                    password: variables["DB_PASSWORD"].clone(),
                    database: text("DB_NAME")?.unwrap_or_default(),
                    tls: tls("DB_TLS")?,
                };
                let mut redis = redis_link::Server::new(
                    text("REDIS_HOST")?.as_deref().unwrap_or("localhost"),
                    port("REDIS_PORT", 1, 6379)?,
                    variables.get("REDIS_PASSWORD").map(String::as_str).filter(|it| !it.is_empty()),
                );
                if let Some(Tls { authority }) = tls("REDIS_TLS")? {
                    redis = redis.with_tls(authority.as_deref())?;
                }
                Backend::Mysql { mysql: Box::new(mysql), redis }
            }
        };
        Ok(Self { host: text("APP_HOST")?, port: port("APP_PORT", 0, 7555)?, backend })
    }
}

pub type Variables = BTreeMap<String, String>;

/// Reads the contents of a `.env` file. Of two lines for one name, the later counts.
pub fn parse_file(bytes: &[u8]) -> io::Result<Variables> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged || text.contains('\0') {
        return Err(io::Error::other(format!("{FILE} is not UTF-8 text; save it as that")));
    }
    let mut variables = Variables::new();
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        let wrong = |what: String| io::Error::other(format!("{FILE}, line {number}: {what}"));
        // dotenvy would take the `$` in a password for a variable, and quietly drop what follows.
        // So it sees a NUL, which cannot otherwise be here.
        let shielded = line.trim().replace('$', "\0");
        for pair in dotenvy::from_read_iter(shielded.as_bytes()) {
            let (name, value) = pair.map_err(|_| {
                let name = NAMES.iter().rfind(|name| line.contains(**name)).unwrap_or(&"NAME");
                wrong(format!("write {name}=value, with the value in quotes if it has spaces, quotes or backslashes"))
            })?;
            if !NAMES.contains(&&*name) {
                return Err(wrong(format!("{name} is not one of {}", NAMES.join(", "))));
            }
            variables.insert(name, value.replace('\0', "$"));
        }
    }
    Ok(variables)
}
