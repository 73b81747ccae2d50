//! Collects the paths that code names, leaving out what is under `#[cfg(test)]`.

use proc_macro2::{TokenStream, TokenTree};
use syn::{
    Attribute, Ident, Item, Meta, Token, UseTree, Visibility,
    ext::IdentExt,
    parse::{ParseStream, Parser},
    punctuated::Punctuated,
    visit::{self, Visit},
};

#[derive(Default)]
pub(crate) struct Paths {
    /// The leaves of `use` trees. One in a function counts as the module's.
    pub(crate) imports: Vec<Import>,
    /// Every other path.
    pub(crate) inline: Vec<Vec<String>>,
    /// The variables of the item that is being read, which hide whatever else has their name.
    variables: Vec<String>,
}

pub(crate) struct Import {
    pub(crate) path: Vec<String>,
    /// `None` for a glob.
    pub(crate) name: Option<String>,
    pub(crate) visibility: Visibility,
}

pub(crate) fn name(ident: &Ident) -> String {
    ident.unraw().to_string()
}

pub(crate) fn is_test_only(attributes: &[Attribute]) -> bool {
    fn needs_test(condition: &Meta) -> bool {
        match condition {
            Meta::List(list) if list.path.is_ident("cfg") || list.path.is_ident("all") => {
                list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).unwrap().iter().any(needs_test)
            }
            _ => condition.path().is_ident("test"),
        }
    }
    attributes.iter().any(|attribute| attribute.path().is_ident("cfg") && needs_test(&attribute.meta))
}

pub(crate) fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Union(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

impl Paths {
    fn add_tree(&mut self, prefix: &[String], tree: &UseTree, visibility: &Visibility) {
        let join = |ident: &Ident| match name(ident) {
            name if name == "self" && !prefix.is_empty() => prefix.to_vec(),
            name => [prefix, &[name]].concat(),
        };
        let (path, name) = match tree {
            UseTree::Path(step) => return self.add_tree(&join(&step.ident), &step.tree, visibility),
            UseTree::Group(group) => return group.items.iter().for_each(|it| self.add_tree(prefix, it, visibility)),
            UseTree::Name(leaf) => (join(&leaf.ident), join(&leaf.ident).pop()),
            UseTree::Rename(leaf) => (join(&leaf.ident), Some(name(&leaf.rename))),
            UseTree::Glob(_) => (prefix.to_vec(), None),
        };
        self.imports.push(Import { path, name, visibility: visibility.clone() });
    }

    fn add_inline(&mut self, path: Vec<String>) {
        if !matches!(&path[..], [name] if self.variables.contains(name)) {
            self.inline.push(path);
        }
    }

    /// The arguments of a macro or an attribute have no grammar, so whatever looks like a path is taken for one.
    fn add_tokens(&mut self, tokens: TokenStream, in_attribute: bool) {
        let scan = |input: ParseStream| {
            while !input.is_empty() {
                self.add_next(input, in_attribute)?;
            }
            Ok(())
        };
        scan.parse2(tokens).unwrap();
    }

    fn add_next(&mut self, input: ParseStream, in_attribute: bool) -> syn::Result<()> {
        if input.fork().parse::<syn::ItemUse>().is_ok() {
            self.visit_item_use(&input.parse()?);
            return Ok(());
        }
        if input.peek(Token![..]) {
            return input.parse::<Token![..]>().map(drop);
        }
        match input.parse()? {
            TokenTree::Group(group) => self.add_tokens(group.stream(), in_attribute),
            TokenTree::Ident(first) => {
                let mut path = vec![name(&first)];
                while input.peek(Token![::]) && input.peek3(Ident::peek_any) {
                    input.parse::<Token![::]>()?;
                    path.push(name(&Ident::parse_any(input)?));
                }
                let is_label = path.len() == 1 && input.peek(Token![:]) && !input.peek(Token![::]);
                if !is_label {
                    self.add_inline(path);
                }
            }
            // A field or a method.
            TokenTree::Punct(dot) if dot.as_char() == '.' && input.peek(Ident) => drop(input.parse::<Ident>()?),
            // As in `#[serde(with = "crate::a")]`.
            TokenTree::Literal(literal) if in_attribute => {
                if let syn::Lit::Str(text) = syn::Lit::new(literal)
                    && let Ok(path) = text.parse::<syn::Path>()
                    && path.segments.len() > 1
                {
                    self.visit_path(&path);
                }
            }
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
        Ok(())
    }
}

macro_rules! skip_if_test_only {
    ($($visit:ident: $node:ident),*) => {$(
        fn $visit(&mut self, node: &syn::$node) {
            if !is_test_only(&node.attrs) {
                visit::$visit(self, node);
            }
        }
    )*};
}

impl Visit<'_> for Paths {
    skip_if_test_only!(
        visit_impl_item_fn: ImplItemFn, visit_impl_item_const: ImplItemConst, visit_trait_item_fn: TraitItemFn,
        visit_field: Field, visit_field_value: FieldValue, visit_variant: Variant, visit_arm: Arm, visit_local: Local,
        visit_stmt_macro: StmtMacro, visit_expr_block: ExprBlock, visit_expr_call: ExprCall,
        visit_expr_method_call: ExprMethodCall, visit_expr_if: ExprIf
    );

    fn visit_item(&mut self, item: &Item) {
        if !is_test_only(attributes(item)) {
            let outer = std::mem::take(&mut self.variables);
            visit::visit_item(self, item);
            self.variables = outer;
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.add_tree(&[], &item.tree, &item.vis);
        }
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        // The parser cannot tell a variable from a constant or a unit struct, but the spelling does.
        match name(&pattern.ident) {
            name if name.starts_with(char::is_uppercase) => self.inline.push(vec![name]),
            name => self.variables.push(name),
        }
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.add_inline(path.segments.iter().map(|segment| name(&segment.ident)).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        self.visit_path(&invocation.path);
        self.add_tokens(invocation.tokens.clone(), false);
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if let Meta::List(list) = &attribute.meta {
            self.add_tokens(list.tokens.clone(), true);
        }
    }
}
