import Lean.Environment
import Lean.Data.Json

/-! Writes kernel terms in lean4export's NDJSON encoding, in the one spelling that `Reader` takes. -/
namespace Checker.Writer
open Lean

structure Config where
  env : Kernel.Environment
  /-- Constants that the reader has already. All others are written before their first use. -/
  known : Name → Bool
  rename : Name → Name := id
  /-- Our kernel derives recursors itself. Independent kernels expect to compare theirs. -/
  recursors := false
  /-- Theorems to write as axioms, each with the type to give it. -/
  assumed : NameMap Expr := {}
  /-- Off for a text that is equal for terms that differ only in the names of their variables. -/
  binderNames := true

structure State where
  out : String := ""
  names : Std.HashMap Name Nat := {(.anonymous, 0)}
  levels : Std.HashMap Level Nat := {(.zero, 0)}
  exprs : Std.HashMap Expr Nat := {}
  /-- Terms that differ only in metadata must share an index, so lines are compared too. -/
  lines : Std.HashMap String Nat := {}
  declared : Std.HashSet Name := {}

abbrev M := ReaderT Config (StateRefT State IO)

def line (text : String) : M Unit := modify fun s => { s with out := (s.out ++ text).push '\n' }

def array [ToString α] (items : List α) : String := "[" ++ ",".intercalate (items.map toString) ++ "]"

private def quoted (text : String) : String := (Json.str text).compress

partial def name (n : Name) : M Nat := do
  if let some index := (← get).names[n]? then return index
  let node ← match n with
    | .str pre text => pure s!"\"str\":\{\"pre\":{← name pre},\"str\":{quoted text}}"
    | .num pre i => pure s!"\"num\":\{\"pre\":{← name pre},\"i\":{i}}"
    | .anonymous => unreachable!
  let index ← modifyGet fun s => (s.names.size, { s with names := s.names.insert n s.names.size })
  line s!"\{{node},\"in\":{index}}"
  return index

partial def level (l : Level) : M Nat := do
  if let some index := (← get).levels[l]? then return index
  let node ← match l with
    | .succ a => pure s!"\"succ\":{← level a}"
    | .max a b => pure s!"\"max\":[{← level a},{← level b}]"
    | .imax a b => pure s!"\"imax\":[{← level a},{← level b}]"
    | .param n => pure s!"\"param\":{← name n}"
    | _ => throw (.userError "the proof has an unresolved universe level")
  let index ← modifyGet fun s => (s.levels.size, { s with levels := s.levels.insert l s.levels.size })
  line s!"\{{node},\"il\":{index}}"
  return index

private def binderInfo : BinderInfo → String
  | .default => "default"
  | .implicit => "implicit"
  | .strictImplicit => "strictImplicit"
  | .instImplicit => "instImplicit"

private def binderName (n : Name) : M Nat := do
  name (if (← read).binderNames then n.eraseMacroScopes else .anonymous)

private def constantName (n : Name) : M Nat := do
  let config ← read
  name (if config.known n then n else config.rename n)

private def constantNames (ns : List Name) : M String := array <$> ns.mapM constantName

private def find (n : Name) : M ConstantInfo := do
  ((← read).env.find? n).getDM (throw (.userError s!"unknown constant {n}"))

private def markDeclared (ns : List Name) : M Unit :=
  modify fun s => { s with declared := s.declared.insertMany ns }

mutual

partial def expr (e : Expr) : M Nat := do
  if let .mdata _ inner := e then return ← expr inner
  if let some index := (← get).exprs[e]? then return index
  let binder (kind : String) (n : Name) (type body : Expr) (info : BinderInfo) : M String := do
    let info := if (← read).binderNames then info else .default
    return s!"\"{kind}\":\{\"name\":{← binderName n},\"type\":{← expr type},\
      \"body\":{← expr body},\"binderInfo\":\"{binderInfo info}\"}"
  let node ← match e with
    | .app f a => pure s!"\"app\":\{\"fn\":{← expr f},\"arg\":{← expr a}}"
    | .bvar i => pure s!"\"bvar\":{i}"
    | .sort l => pure s!"\"sort\":{← level l}"
    | .const n us =>
      constant n
      pure s!"\"const\":\{\"name\":{← constantName n},\"us\":{array (← us.mapM level)}}"
    | .lam n type body info => binder "lam" n type body info
    | .forallE n type body info => binder "forallE" n type body info
    | .letE n type value body nondep =>
      pure s!"\"letE\":\{\"name\":{← binderName n},\"type\":{← expr type},\
        \"value\":{← expr value},\"body\":{← expr body},\"nondep\":{nondep}}"
    | .proj n i struct =>
      constant n
      pure s!"\"proj\":\{\"typeName\":{← constantName n},\"idx\":{i},\"struct\":{← expr struct}}"
    | .lit (.natVal n) => constant ``Nat; pure s!"\"natVal\":\"{n}\""
    | .lit (.strVal text) =>
      [``Char.ofNat, ``String.ofList].forM constant
      pure s!"\"strVal\":{quoted text}"
    | _ => throw (.userError "the proof has a free variable or an unfilled hole")
  let index ← match (← get).lines[node]? with
    | some index => pure index
    | none =>
      let index ← modifyGet fun s =>
        (s.lines.size, { s with lines := s.lines.insert node s.lines.size })
      line s!"\{{node},\"ie\":{index}}"
      pure index
  modify fun s => { s with exprs := s.exprs.insert e index }
  return index

partial def signature (v : ConstantVal) : M String := do
  return s!"\"name\":{← constantName v.name},\"levelParams\":{array (← v.levelParams.mapM name)},\
    \"type\":{← expr v.type}"

partial def «axiom» (v : ConstantVal) (isUnsafe := false) : M Unit := do
  line s!"\{\"axiom\":\{{← signature v},\"isUnsafe\":{isUnsafe}}}"

partial def inductiveBlock (first : InductiveVal) : M Unit := do
  let config ← read
  let types := (← first.all.mapM find).map (·.inductiveVal!)
  let recursorNames := first.all.map (· ++ `rec) ++
    (List.range first.numNested).map fun i => first.all.head!.str s!"rec_{i + 1}"
  let constructorNames := types.flatMap (·.ctors)
  markDeclared (first.all ++ constructorNames ++ recursorNames)
  let all ← constantNames first.all
  let types ← types.mapM fun v => do
    return s!"\{{← signature v.toConstantVal},\"numParams\":{v.numParams},\
      \"numIndices\":{v.numIndices},\"all\":{all},\"ctors\":{← constantNames v.ctors},\
      \"numNested\":{v.numNested},\"isRec\":{v.isRec},\"isUnsafe\":{v.isUnsafe},\
      \"isReflexive\":{v.isReflexive}}"
  let constructors ← constructorNames.mapM fun n => do
    let .ctorInfo v ← find n | unreachable!
    return s!"\{{← signature v.toConstantVal},\"induct\":{← constantName v.induct},\
      \"cidx\":{v.cidx},\"numParams\":{v.numParams},\"numFields\":{v.numFields},\
      \"isUnsafe\":{v.isUnsafe}}"
  let recursors ← (if config.recursors then recursorNames else []).mapM fun n => do
    let .recInfo v ← find n | unreachable!
    let rules ← v.rules.mapM fun rule => do
      return s!"\{\"ctor\":{← constantName rule.ctor},\"nfields\":{rule.nfields},\
        \"rhs\":{← expr rule.rhs}}"
    return s!"\{{← signature v.toConstantVal},\"all\":{all},\"numParams\":{v.numParams},\
      \"numIndices\":{v.numIndices},\"numMotives\":{v.numMotives},\"numMinors\":{v.numMinors},\
      \"rules\":{array rules},\"k\":{v.k},\"isUnsafe\":{v.isUnsafe}}"
  line s!"\{\"inductive\":\{\"types\":{array types},\"ctors\":{array constructors},\
    \"recs\":{array recursors}}}"

partial def quotients : M Unit := do
  let kinds := [(``Quot, "type"), (``Quot.mk, "ctor"), (``Quot.lift, "lift"), (``Quot.ind, "ind")]
  markDeclared (kinds.map (·.1))
  constant ``Eq
  for (n, kind) in kinds do
    line s!"\{\"quot\":\{{← signature (← find n).toConstantVal},\"kind\":\"{kind}\"}}"

/-- Writes a declaration after all that it uses, unless the reader has it. -/
partial def constant (n : Name) : M Unit := do
  if (← read).known n || (← get).declared.contains n then return
  markDeclared [n]
  let defined (kind : String) (v : ConstantVal) (value : Expr) (more : String) : M Unit := do
    line s!"\{\"{kind}\":\{{← signature v},\"value\":{← expr value},{more}\
      \"all\":{← constantNames [n]}}}"
  match ← find n with
  | .axiomInfo v => «axiom» v.toConstantVal v.isUnsafe
  | .thmInfo v =>
    if let some type := (← read).assumed.find? n then «axiom» { v.toConstantVal with type }
    else defined "thm" v.toConstantVal v.value ""
  | .opaqueInfo v => defined "opaque" v.toConstantVal v.value s!"\"isUnsafe\":{v.isUnsafe},"
  | .defnInfo v =>
    let hints := match v.hints with
      | .opaque => "\"opaque\""
      | .abbrev => "\"abbrev\""
      | .regular height => s!"\{\"regular\":{height}}"
    let safety := match v.safety with
      | .safe => "safe"
      | .unsafe => "unsafe"
      | .partial => "partial"
    defined "def" v.toConstantVal v.value s!"\"hints\":{hints},\"safety\":\"{safety}\","
  | .quotInfo _ => quotients
  | .inductInfo v => inductiveBlock v
  | .ctorInfo v => constant v.induct
  | .recInfo v => constant v.all.head!

end

def statement (v : ConstantVal) : M Unit := do
  line s!"\{\"statement\":\{\"name\":{← name v.name},\
    \"levelParams\":{array (← v.levelParams.mapM name)},\"type\":{← expr v.type}}}"

def proves (proof : Expr) : M Unit := do line s!"\{\"proves\":{← expr proof}}"

def refutes (levels : List Level) (proof : Expr) : M Unit := do
  line s!"\{\"refutes\":\{\"us\":{array (← levels.mapM level)},\"value\":{← expr proof}}}"

def run (config : Config) (write : M Unit) : IO ByteArray := do
  return (← (write config).run {}).2.out.toUTF8

end Checker.Writer
