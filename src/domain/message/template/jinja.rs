//! MiniJinja, set up so that a template reads only its recipient's values, in bounded time and
//! memory.

use std::borrow::Cow;
use std::collections::HashSet;

use minijinja::machinery::{Instruction, Token, get_compiled_template, parse, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde, StringInput, ValueKind};
use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, Output, State, UndefinedBehavior, Value, filters,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::domain::{TextKind, excerpt, nearest_name};

/// A misspelt filter is compared with these.
const USUAL_FILTERS: &str = "abs capitalize date default first float int join last length lower \
    max min number plural replace reverse round safe sort split string sum title trim truncate \
    unique upper urlencode";
/// A template reads under this name how many requests are in its digest.
pub const DIGEST_COUNT: &str = "digest_count";

/// The fuel for all of one recipient's texts. A step takes one unit, and so do 64 bytes of memory.
const FUEL: u64 = 10_000;
/// The compiler recurses once for each link of a chain such as `a + a + a`, and must not run out of
/// stack.
const MAX_TOKENS: usize = 500;
/// A global whose value is 1. No attribute is read under its name.
const ONE: &str = "_one_";
/// In a URL, each encoded value is printed between these, so that `finish_url` can tell where it
/// stands.
const VALUE_START: char = '\u{1}';
const VALUE_END: char = '\u{2}';
const NOT_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub fn environment(kind: TextKind) -> Environment<'static> {
    let mut environment = Environment::new();
    // Debugging makes an error name what is undefined.
    environment.set_debug(true);
    environment.set_fuel(Some(FUEL));
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
    environment.set_syntax(syntax.unwrap_or_default());
    // `debug` prints the engine's state, and `namespace` lets a loop nest values without end.
    for name in ["debug", "namespace", "dict"] {
        environment.remove_global(name);
    }
    let escape = if kind == TextKind::Url {
        AutoEscape::Custom("url".into())
    } else {
        AutoEscape::None
    };
    environment.set_auto_escape_callback(move |_| escape.clone());
    environment.set_formatter(move |output, _, value| print(output, kind, value));
    environment.add_filter("urlencode", |text: String| {
        Value::from_safe_string(utf8_percent_encode(&text, NOT_IN_URLS).to_string())
    });
    environment.add_global(ONE, 1);
    super::filters::add_to(&mut environment);
    for name in ["d", "default"] {
        environment.add_filter(name, or_default);
    }
    // MiniJinja's own `escape` and `join` would take an undefined value for empty text.
    for name in ["e", "escape"] {
        environment.add_filter(name, |state: &mut State, value: &Value| {
            filters::escape(state, whole(value)?)
        });
    }
    environment.add_filter(
        "join",
        |state: &mut State,
         list: &Value,
         joiner: Option<StringInput>,
         attribute: Option<&str>,
         more: Kwargs| { filters::join(state, whole(list)?, joiner, attribute, more) },
    );
    environment
}

/// Jinja's own `default` keeps a blank text, which would greet somebody as `Hi ,`.
fn or_default(value: Value, default: Option<Value>, if_false: Option<bool>) -> Value {
    let is_blank = value.as_str().is_some_and(|text| text.trim().is_empty());
    let is_missing =
        value.is_undefined() || is_blank || (if_false == Some(true) && !value.is_true());
    if is_missing {
        default.unwrap_or_else(|| "".into())
    } else {
        value
    }
}

/// A value inside a URL stays encoded. One that is the whole URL, or a URL at its start, is given
/// as it is.
pub fn finish_url(rendered: &str) -> String {
    let unmarked = |text: &str| text.replace([VALUE_START, VALUE_END], "");
    let opening = rendered
        .trim_start()
        .strip_prefix(VALUE_START)
        .and_then(|rest| rest.split_once(VALUE_END));
    let Some((encoded, rest)) = opening else {
        return unmarked(rendered);
    };
    let value = percent_decode_str(encoded).decode_utf8_lossy();
    match rest.trim() {
        "" => value.trim().to_owned(),
        _ if value.starts_with('/') || url::Url::parse(&value).is_ok() => {
            format!("{value}{}", unmarked(rest))
        }
        _ => unmarked(rendered),
    }
}

/// Returns the names that a template takes from outside. It must have been added already.
pub fn inputs(environment: &Environment, text: &str) -> HashSet<String> {
    let mut names = environment
        .get_template(text)
        .map(|template| template.undeclared_variables(false))
        .unwrap_or_default();
    names.retain(|name| ![ONE, DIGEST_COUNT, "range"].contains(&name.as_str()));
    names
}

/// Returns true if the template, which must have been added already, applies the filter.
pub fn applies(environment: &Environment, text: &str, filter: &str) -> bool {
    let Ok(template) = environment.get_template(text) else {
        return false;
    };
    let instructions = &get_compiled_template(&template).instructions;
    let mut instructions = (0..).map_while(|index| instructions.get(index));
    // A filter may also be named as a text, as in `map("number")`.
    instructions.any(|instruction| match instruction {
        Instruction::ApplyFilter(name, ..) => *name == filter,
        Instruction::LoadConst(value) => value.as_str() == Some(filter),
        _ => false,
    })
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

/// Refuses a value that is undefined, or a list with such an item.
fn whole(value: &Value) -> Result<&Value, Error> {
    let has_gap = value.is_undefined()
        || is_list(value)
            && value
                .try_iter()?
                .any(|item| item.is_undefined() || item.is_none());
    if has_gap {
        Err(ErrorKind::UndefinedError.into())
    } else {
        Ok(value)
    }
}

fn print(output: &mut Output, kind: TextKind, value: &Value) -> Result<(), Error> {
    let written = match value.kind() {
        ValueKind::None => return Err(Error::new(ErrorKind::UndefinedError, "a value is null")),
        // This is a function such as `range`, for a recipient without an attribute of that name.
        ValueKind::Plain => return Err(ErrorKind::UndefinedError.into()),
        // An empty list counts as undefined, because slicing an undefined value gives one.
        _ if is_list(value) && whole(value)?.len() == Some(0) => {
            return Err(ErrorKind::UndefinedError.into());
        }
        // A boolean is spelled as in JSON, since apps read `data`.
        ValueKind::Bool => write!(output, "{}", value.is_true()),
        _ if kind == TextKind::Url && !value.is_safe() => {
            let text = value
                .as_str()
                .map_or_else(|| Cow::Owned(value.to_string()), Cow::Borrowed);
            write!(
                output,
                "{VALUE_START}{}{VALUE_END}",
                utf8_percent_encode(&text, NOT_IN_URLS)
            )
        }
        _ => write!(output, "{value}"),
    };
    Ok(written?)
}

/// Returns the names of the values that the template reads, or else what is wrong with it.
pub fn add(environment: &mut Environment<'static>, text: &str) -> Result<HashSet<String>, String> {
    let tokens = tokenize(text, false, environment.syntax().clone()).map_while(Result::ok);
    let is_code = |token: &Token| {
        use Token::{BlockEnd, BlockStart, TemplateData, VariableEnd, VariableStart};
        !matches!(
            token,
            TemplateData(_) | VariableStart | VariableEnd | BlockStart | BlockEnd
        )
    };
    let mut code_tokens = tokens.filter(|(token, _)| is_code(token));
    let is_too_long = code_tokens.nth(MAX_TOKENS).is_some();
    if is_too_long {
        return Err(format!(
            "has over {MAX_TOKENS} names, values and signs in its tags; use `variables` for the \
             logic"
        ));
    }
    let unreadable = |error: Error| {
        let place = error
            .range()
            .and_then(|range| text.get(..range.start))
            .map(|before| before.chars().count() + 1);
        let place = place
            .map(|place| format!(" at character {place}"))
            .unwrap_or_default();
        format!(
            "cannot be read{place}: {}",
            excerpt(error.detail().unwrap_or("it is not Jinja"))
        )
    };
    parse(text, "", environment.syntax().clone()).map_err(unreadable)?;
    let source = with_products_left_for_rendering(text, environment.syntax());
    environment
        .add_template_owned(text.to_owned(), source)
        .map_err(unreadable)?;
    let template = environment.get_template(text).map_err(unreadable)?;
    let instructions = &get_compiled_template(&template).instructions;
    let state = template.new_state();
    let instructions = || (0..).map_while(|index| instructions.get(index));
    for instruction in instructions() {
        check_known(instruction, &state)?;
    }
    for (before, instruction) in instructions().zip(instructions().skip(1)) {
        check_arguments(before, instruction)?;
    }
    // MiniJinja's own list of the names misses some, such as a name that is sliced.
    let read = |instruction: &Instruction| match *instruction {
        Instruction::Lookup(name) if name != ONE && name != DIGEST_COUNT => Some(name.to_owned()),
        _ => None,
    };
    Ok(instructions().filter_map(read).collect())
}

/// The compiler works out a product of constants, such as `[0] * 99999999`, without any fuel. It
/// leaves one alone that has a name in it, so `a * b` becomes `a * _one_ * b`.
fn with_products_left_for_rendering(text: &str, syntax: &SyntaxConfig) -> String {
    let signs = tokenize(text, false, syntax.clone())
        .map_while(Result::ok)
        .filter(|(token, _)| matches!(token, Token::Mul));
    let mut source = String::new();
    let mut copied = 0;
    for end in signs.map(|(_, span)| span.end_offset as usize) {
        source.extend([&text[copied..end], ONE, " * "]);
        copied = end;
    }
    source + &text[copied..]
}

/// Refuses an unknown filter, test, function or method. MiniJinja would find it only while
/// rendering, and then every recipient would fail.
fn check_known(instruction: &Instruction, state: &State) -> Result<(), String> {
    let (what, name) = match *instruction {
        Instruction::ApplyFilter(name, ..) if !minijinja::tests::is_filter(state, name) => {
            ("filter", name)
        }
        Instruction::PerformTest(name, ..) if !minijinja::tests::is_test(state, name) => {
            ("test", name)
        }
        Instruction::CallFunction(name, _) if name != "range" => ("function", name),
        Instruction::CallMethod(name, _) if !["cycle", "changed"].contains(&name) => {
            ("method", name)
        }
        _ => return Ok(()),
    };
    let filters: Vec<_> = USUAL_FILTERS.split(' ').map(String::from).collect();
    let hint = match nearest_name(name, &filters).filter(|_| what == "filter") {
        Some(nearest) => format!("the nearest name is `{nearest}`"),
        None => "filters are written `name | upper`".into(),
    };
    Err(format!(
        "uses the {what} `{}`, which does not exist; {hint}",
        excerpt(name)
    ))
}

/// Refuses a call of one of Fanfare's own filters that would fail for every recipient. `before` is
/// the instruction that gives the call its last argument, which holds all the named ones.
fn check_arguments(before: &Instruction, instruction: &Instruction) -> Result<(), String> {
    let Instruction::ApplyFilter(filter, Some(count), _) = *instruction else {
        return Ok(());
    };
    let named = match before {
        Instruction::LoadConst(last) => Some(last).filter(|last| last.is_kwargs()),
        // These names are not known before the template is rendered.
        Instruction::BuildKwargs(_) | Instruction::MergeKwargs(_) => return Ok(()),
        _ => None,
    };
    // The count includes the value that is filtered.
    let arguments = usize::from(count) - 1 - usize::from(named.is_some());
    let has_named = |name: &str| {
        let value = named.and_then(|named| named.get_attr(name).ok());
        value.is_some_and(|value| !value.is_undefined())
    };
    match super::filters::proper_call(filter, arguments, has_named) {
        Some(example) => Err(format!("calls `{filter}` wrongly; write it as `{example}`")),
        None => Ok(()),
    }
}

/// `own` are the values that do not come from the recipient.
pub fn context(
    names: &[String],
    values: &[Option<serde_json::Value>],
    own: [(&str, Option<Value>); 3],
) -> Value {
    let given = names
        .iter()
        .zip(values)
        .filter_map(|(name, value)| Some((name.as_str(), Value::from(Serde(value.as_ref()?)))));
    let own = own
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    Value::from_pairs(given.chain(own))
}

/// Renders a template, and adds the fuel that it uses to `fuel_used`.
pub fn render(
    environment: &Environment,
    text: &str,
    context: &Value,
    fuel_used: &mut u64,
) -> Result<String, String> {
    let rendered = environment
        .get_template(text)
        .and_then(|template| template.render_captured(context.clone()));
    let rendered = rendered.map_err(|error| cause(&error))?;
    *fuel_used += rendered
        .state()
        .fuel_levels()
        .map_or(0, |(consumed, _)| consumed);
    if *fuel_used > FUEL {
        Err(cause(&ErrorKind::OutOfFuel.into()))
    } else {
        Ok(rendered.into_output())
    }
}

/// Describes an error. Only an undefined value's detail is kept, since the details of other errors
/// may quote a value.
fn cause(error: &Error) -> String {
    match error.kind() {
        ErrorKind::UndefinedError => error
            .detail()
            .map_or("a value is undefined".into(), excerpt),
        ErrorKind::OutOfFuel => {
            "the template ran out of fuel; it loops too long, or makes too much text".into()
        }
        ErrorKind::InvalidOperation => {
            "a value's type does not suit what the template does with it".into()
        }
        other => other.to_string(),
    }
}
