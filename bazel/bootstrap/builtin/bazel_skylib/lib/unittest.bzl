"""Stands in for skylib's Starlark tests. Both kinds are Bazel's own analysis tests here."""

_ActionsInfo = provider("A target's actions.", fields = ["actions"])

_actions = aspect(implementation = lambda target, _ctx: [_ActionsInfo(actions = target.actions)])

def _make(impl, attrs = {}, **kwargs):
    return rule(implementation = impl, attrs = attrs, analysis_test = True, **kwargs)  # buildifier: disable=name-conventions

def _make_analysis(impl, expect_failure = False, attrs = {}, fragments = [], config_settings = {}, extra_target_under_test_aspects = []):
    settings = config_settings | ({"//command_line_option:allow_analysis_failures": "True"} if expect_failure else {})
    target = attr.label(
        aspects = [_actions] + extra_target_under_test_aspects,
        cfg = analysis_test_transition(settings = settings) if settings else "target",
        mandatory = True,
    )
    return _make(impl, attrs | {"target_under_test": target}, fragments = fragments)

def _suite(name, *tests):
    names = ["%s_test_%d" % (name, index) for index in range(len(tests))]
    for test, each in zip(tests, names):
        test(name = each)
    native.test_suite(name = name, tests = names)

def _begin(ctx):
    return struct(ctx = ctx, failures = [])

def _end(env):
    return [AnalysisTestResultInfo(success = not env.failures, message = "\n".join(env.failures))]

def _target(env):
    target = env.ctx.attr.target_under_test
    return target[0] if type(target) == "list" else target

def _true(env, condition, msg = "a condition does not hold"):
    if not condition:
        env.failures.append(msg)

def _equals(env, expected, actual, msg = ""):
    _true(env, expected == actual, "%s: expected %r, got %r" % (msg, expected, actual))

def _expect_failure(env, text = ""):
    causes = _target(env)[AnalysisFailureInfo].causes.to_list() if AnalysisFailureInfo in _target(env) else []
    messages = [cause.message for cause in causes]
    _true(env, any([text in message for message in messages]), "expected a failure with %r, got %r" % (text, messages))

asserts = struct(
    equals = _equals,
    expect_failure = _expect_failure,
    false = lambda env, condition, msg = "a condition holds": _true(env, not condition, msg),
    true = _true,
)

unittest = struct(begin = _begin, end = _end, make = _make, suite = _suite)

analysistest = struct(
    begin = _begin,
    end = _end,
    make = _make_analysis,
    target_actions = lambda env: _target(env)[_ActionsInfo].actions,
    target_under_test = _target,
)
