"""Stands in for skylib's flags."""

BuildSettingInfo = provider("A flag's value.", fields = ["value"])

def _flag_impl(ctx):
    allowed = getattr(ctx.attr, "values", [])
    if allowed and ctx.build_setting_value not in allowed:
        fail("%s must be one of %s" % (ctx.label, ", ".join(allowed)))
    return [BuildSettingInfo(value = ctx.build_setting_value)]

bool_flag = rule(implementation = _flag_impl, build_setting = config.bool(flag = True))

string_flag = rule(implementation = _flag_impl, attrs = {"values": attr.string_list()}, build_setting = config.string(flag = True))

string_list_flag = rule(implementation = _flag_impl, build_setting = config.string_list(flag = True))
