//! Where `import` gets its modules.
//!
//! The runtime's own are compiled into the program. Finding any other is up to `js/modules.js`.

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::{Ctx, Module, Result};

use crate::engine::hook;

const OWN_PREFIX: &str = "mini-node:";

macro_rules! embed {
    ($($name:literal)*) => {
        &[$((concat!($name, ".js"), include_str!(concat!("../js/", $name, ".js")))),*]
    };
}

const OWN_MODULES: &[(&str, &str)] = embed!(
    "buffer" "console" "errors" "events" "fetch" "http" "inspect" "main" "modules" "net" "process"
    "repl" "server" "stream" "timers"
);

/// The engine's resolver and loader.
pub struct Modules;

impl Resolver for Modules {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        importer: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        match name.strip_prefix("./") {
            Some(sibling) if importer.starts_with(OWN_PREFIX) => Ok([OWN_PREFIX, sibling].concat()),
            _ if name.starts_with(OWN_PREFIX) => Ok(name.to_owned()),
            _ => hook(ctx, "resolve")?.call((name, importer)),
        }
    }
}

impl Loader for Modules {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js>> {
        if let Some(own) = name.strip_prefix(OWN_PREFIX) {
            let found = OWN_MODULES.iter().find(|(file, _)| *file == own);
            let (_, source) = found.ok_or_else(|| rquickjs::Error::new_loading(name))?;
            return Module::declare(ctx.clone(), name, *source);
        }
        let source: String = hook(ctx, "moduleSource")?.call((name,))?;
        let module = Module::declare(ctx.clone(), name, source)?;
        hook(ctx, "describeModule")?.call::<_, ()>((name, module.meta()?))?;
        Ok(module)
    }
}
