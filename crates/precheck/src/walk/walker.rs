//! Walks the syntax tree in the order that Python would run it, following names to what they stand for.

use std::{mem, path::PathBuf};

use anvil_policy::{MAX_DENIALS, Refusal, Rule, top_level};
use ruff_python_ast::{
    Comprehension, ExceptHandler, Expr, ExprFString, FStringPart, InterpolatedStringElement, Operator, Parameters,
    Pattern, Stmt, StmtClassDef, StmtFunctionDef, StmtImportFrom,
    visitor::{self, Visitor},
};
use ruff_text_size::{Ranged, TextSize};
use rustc_hash::FxHashSet;

use crate::{
    History, PrecheckPolicy, PrecheckRequest,
    scope::{self, Kind, Scope},
    survey::Survey,
    symbols,
    value::Value,
};

/// More `import *` than this are not followed, since each name is tried in each of them.
const MAX_STARRED: usize = 32;

pub type Findings = Vec<(TextSize, Refusal)>;

pub struct Walk<'a> {
    request: &'a PrecheckRequest,
    pub policy: &'a PrecheckPolicy,
    pub survey: Survey<'a>,
    pub findings: Findings,
    pub tested_paths: FxHashSet<PathBuf>,
    needs: Findings,
    scopes: Vec<Scope<'a>>,
    /// Their bodies run later, when the names around them have been bound.
    deferred: Vec<&'a StmtFunctionDef>,
    starred: Vec<&'a str>,
    /// Counts the stretches of code without a branch.
    stretch: u32,
    depth: u32,
}

impl<'a> Walk<'a> {
    /// The findings, the modules that the script needs, and what it leaves for a next step.
    pub fn through(
        module: &'a [Stmt],
        request: &'a PrecheckRequest,
        policy: &'a PrecheckPolicy,
    ) -> (Findings, Findings, History) {
        let mut walk = Self {
            request,
            policy,
            survey: Survey::of(module, &request.history),
            findings: Vec::new(),
            tested_paths: FxHashSet::default(),
            needs: Vec::new(),
            scopes: Vec::new(),
            deferred: Vec::new(),
            starred: request.history.starred.iter().map(String::as_str).collect(),
            stretch: 0,
            depth: 0,
        };
        walk.scopes.push(Scope::new(Kind::Open, |scope| scope.visit_body(module)));
        walk.depth += 1;
        visitor::walk_body(&mut walk, module);
        let history = request.history.after(&walk.survey, &walk.starred, walk.scopes[0].bound(walk.stretch));
        walk.deferred_functions();
        (walk.findings, walk.needs, history)
    }

    /// Visits an expression, and says what is known of its value.
    pub fn evaluate(&mut self, expression: &'a Expr) -> Value {
        match expression {
            Expr::Name(name) if name.ctx.is_load() => {
                let value = self.look_up(&name.id);
                self.use_symbol(value, name.start())
            }
            Expr::Name(name) => self.assign(&name.id, &Value::Unknown),
            Expr::Attribute(attribute) => match self.evaluate(&attribute.value) {
                object if attribute.ctx.is_load() => self.attribute(&object, &attribute.attr, attribute),
                _ => Value::Unknown,
            },
            Expr::Call(call) => self.call(call),
            Expr::StringLiteral(literal) => Value::text(literal.value.to_str()),
            Expr::BytesLiteral(literal) => {
                String::from_utf8(literal.value.bytes().collect()).map_or(Value::Unknown, |text| Value::text(&text))
            }
            Expr::FString(string) => self.format(string),
            Expr::BinOp(operation) => {
                match (self.evaluate(&operation.left), operation.op, self.evaluate(&operation.right)) {
                    (left, Operator::Add, right) => left.concatenate(&right),
                    (left, Operator::Div, right) => Value::join([&left, &right]).into_path(),
                    _ => Value::Unknown,
                }
            }
            Expr::Subscript(subscript) => match (self.evaluate(&subscript.value), self.evaluate(&subscript.slice)) {
                (Value::Symbol(symbol), Value::Text(name)) if subscript.ctx.is_load() => {
                    self.attribute(&Value::Symbol(symbol.trim_end_matches(".__dict__").to_owned()), &name, subscript)
                }
                _ => Value::Unknown,
            },
            Expr::Lambda(lambda) => {
                lambda.parameters.iter().for_each(|parameters| self.visit_parameters(parameters));
                self.stretch += 1;
                let scope = Scope::new(Kind::Closed, |scope| {
                    lambda.parameters.iter().for_each(|parameters| declare_parameters(scope, parameters));
                    scope.visit_expr(&lambda.body);
                });
                self.within(scope, |walk| walk.visit_expr(&lambda.body))
            }
            Expr::ListComp(list) => self.comprehension(expression, &list.generators),
            Expr::SetComp(set) => self.comprehension(expression, &set.generators),
            Expr::DictComp(dict) => self.comprehension(expression, &dict.generators),
            Expr::Generator(generator) => self.comprehension(expression, &generator.generators),
            _ => {
                visitor::walk_expr(self, expression);
                Value::Unknown
            }
        }
    }

    pub fn attribute(&mut self, object: &Value, name: &str, whole: impl Ranged) -> Value {
        if symbols::is_traversal(name) && !self.survey.own_attributes.contains(name) {
            self.findings.push((whole.start(), Refusal::new(Rule::Traversal, name)));
        }
        self.use_symbol(object.attribute(name), whole.start())
    }

    /// Whether the module may be imported.
    pub fn import(&mut self, module: &str, offset: TextSize) -> bool {
        match self.policy.imports.check(module) {
            Some((Rule::UnlistedImport, name)) if self.request.local_modules.contains(name) => {}
            Some((rule, name)) => {
                self.findings.push((offset, Refusal::new(rule, name)));
                return false;
            }
            None => {}
        }
        true
    }

    fn use_symbol(&mut self, value: Value, offset: TextSize) -> Value {
        if let Value::Symbol(symbol) = &value
            && let Some((rule, name)) = symbols::judge(symbol)
            && !(rule == Rule::Eval && self.policy.may_eval)
        {
            self.findings.push((offset, Refusal::new(rule, name)));
            // Said once, and not again for each alias.
            return Value::Unknown;
        }
        value
    }

    fn look_up(&self, name: &str) -> Value {
        if self.survey.shared_names.contains(name) {
            return Value::Unknown;
        }
        let bound = self.scopes.iter().rev().find_map(|scope| scope.value(name, self.stretch));
        let bound = bound.or_else(|| self.request.history.value(name));
        bound.or_else(|| symbols::unbound(name, &self.starred).map(Value::Symbol)).unwrap_or_default()
    }

    fn assign(&mut self, name: &str, value: &Value) -> Value {
        let stretch = self.stretch;
        self.scopes.iter_mut().rev().any(|scope| scope.assign(name, value, stretch));
        Value::Unknown
    }

    fn assign_to(&mut self, target: &'a Expr, value: &Value) {
        match target {
            Expr::Name(name) => self.assign(&name.id, value),
            _ => self.evaluate(target),
        };
    }

    fn format(&mut self, string: &'a ExprFString) -> Value {
        let mut text = Value::text("");
        for part in &string.value {
            match part {
                FStringPart::Literal(literal) => text = text.concatenate(&Value::text(literal)),
                FStringPart::FString(part) => {
                    for element in &part.elements {
                        text = text.concatenate(&self.format_element(element));
                    }
                }
            }
        }
        text
    }

    fn format_element(&mut self, element: &'a InterpolatedStringElement) -> Value {
        match element {
            InterpolatedStringElement::Literal(literal) => Value::text(literal),
            InterpolatedStringElement::Interpolation(field)
                if field.format_spec.is_none() && field.debug_text.is_none() && field.conversion.is_none() =>
            {
                self.evaluate(&field.expression)
            }
            InterpolatedStringElement::Interpolation(_) => {
                visitor::walk_interpolated_string_element(self, element);
                Value::Unknown
            }
        }
    }

    fn comprehension(&mut self, whole: &'a Expr, generators: &'a [Comprehension]) -> Value {
        let targets = |scope: &mut Scope<'a>| generators.iter().for_each(|each| scope.visit_expr(&each.target));
        self.within(Scope::new(Kind::Closed, targets), |walk| visitor::walk_expr(walk, whole))
    }

    fn within(&mut self, scope: Scope<'a>, visit: impl FnOnce(&mut Self)) -> Value {
        self.scopes.push(scope);
        visit(self);
        self.scopes.pop();
        Value::Unknown
    }

    fn deferred_functions(&mut self) {
        for function in mem::take(&mut self.deferred) {
            let scope = Scope::new(Kind::Closed, |scope| {
                declare_parameters(scope, &function.parameters);
                scope.visit_body(&function.body);
            });
            self.within(scope, |walk| {
                walk.visit_body(&function.body);
                walk.deferred_functions();
            });
        }
    }

    fn define_function(&mut self, function: &'a StmtFunctionDef) {
        function.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
        self.visit_parameters(&function.parameters);
        function.returns.iter().for_each(|annotation| self.visit_annotation(annotation));
        self.deferred.push(function);
        self.assign(&function.name, &Value::Unknown);
    }

    /// Its methods are deferred to the scope around it, since they do not see the class's names.
    fn define_class(&mut self, class: &'a StmtClassDef) {
        class.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
        class.arguments.iter().for_each(|arguments| self.visit_arguments(arguments));
        self.within(Scope::new(Kind::Open, |scope| scope.visit_body(&class.body)), |walk| walk.visit_body(&class.body));
        self.assign(&class.name, &Value::Unknown);
    }

    fn import_statement(&mut self, module: &str, offset: TextSize) {
        let name = top_level(module);
        let is_unconditional = self.depth == 1 && !self.survey.adds_modules;
        let is_known = |walk: &Self| {
            walk.request.local_modules.contains(name) || walk.needs.iter().any(|(_, need)| need.target == name)
        };
        if self.import(module, offset) && is_unconditional && self.needs.len() < MAX_DENIALS && !is_known(self) {
            self.needs.push((offset, Refusal::new(Rule::NotInstalled, name)));
        }
    }

    fn import_from(&mut self, import: &'a StmtImportFrom) {
        for alias in &import.names {
            let (name, value) = scope::imported_from(import, alias);
            if let Value::Symbol(symbol) = &value {
                self.import_statement(symbol, import.start());
            }
            if name == "*" && self.starred.len() < MAX_STARRED {
                self.starred.extend(import.module.as_deref());
            }
            self.assign(name, &value);
        }
    }
}

fn declare_parameters<'a>(scope: &mut Scope<'a>, parameters: &'a Parameters) {
    parameters.iter().for_each(|parameter| scope.visit_parameter(parameter.as_parameter()));
}

impl<'a> Visitor<'a> for Walk<'a> {
    fn visit_body(&mut self, body: &'a [Stmt]) {
        (self.stretch, self.depth) = (self.stretch + 1, self.depth + 1);
        visitor::walk_body(self, body);
        (self.stretch, self.depth) = (self.stretch + 1, self.depth - 1);
    }

    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::FunctionDef(function) => self.define_function(function),
            Stmt::ClassDef(class) => self.define_class(class),
            Stmt::Assign(assignment) => {
                let value = self.evaluate(&assignment.value);
                assignment.targets.iter().for_each(|target| self.assign_to(target, &value));
            }
            Stmt::AnnAssign(assignment) => {
                let value = assignment.value.as_ref().map(|value| self.evaluate(value)).unwrap_or_default();
                self.visit_annotation(&assignment.annotation);
                self.assign_to(&assignment.target, &value);
            }
            Stmt::Import(import) => {
                for alias in &import.names {
                    self.import_statement(&alias.name, import.start());
                    let (name, value) = scope::imported(alias);
                    self.assign(name, &value);
                }
            }
            Stmt::ImportFrom(import) => self.import_from(import),
            _ => visitor::walk_stmt(self, statement),
        }
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        self.evaluate(expression);
    }

    fn visit_except_handler(&mut self, handler: &'a ExceptHandler) {
        scope::caught_as(handler).map(|name| self.assign(name, &Value::Unknown));
        visitor::walk_except_handler(self, handler);
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        scope::captured_as(pattern).map(|name| self.assign(name, &Value::Unknown));
        visitor::walk_pattern(self, pattern);
    }
}
