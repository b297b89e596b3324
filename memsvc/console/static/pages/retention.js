import { get, post } from "../api.js";
import { h } from "../dom.js";
import { countFigures } from "../erasing.js";
import { t } from "../language.js";
import { button, card, empty, figures, load } from "../widgets.js";

export async function retentionPage() {
  const { retention } = await get("v1/admin/policy");
  const days = (n) => (n ? t("{n} days", { n }) : t("Not set"));
  const result = h("div.stack");
  const preview = () =>
    load(result, async () => describe(await post("v1/admin/retention", { dry_run: true })));
  return [
    h("h1", t("Retention")),
    card(
      t("The app's policy"),
      figures([
        [t("Messages expire after"), days(retention.message_days)],
        [t("Inactive users expire after"), days(retention.inactive_days)],
        [t("Legal hold"), retention.legal_hold ? t("On") : t("Off")],
      ]),
      h(
        "p.muted",
        t(
          "A preview also follows MEMSVC_RETENTION_DAYS and users' own periods. It erases nothing.",
        ),
      ),
      button(t("Preview the next run"), preview, "primary"),
    ),
    result,
  ];
}

function describe({ users_checked, users_affected, users_held, users_failed, counts }) {
  return card(
    t("The next run would erase"),
    users_affected ? countFigures(counts) : empty(t("Nothing has expired.")),
    h(
      "p.muted",
      t(
        "Users: {checked} checked, {affected} affected, {held} under a legal hold, {failed} failed.",
        {
          checked: users_checked,
          affected: users_affected,
          held: users_held,
          failed: users_failed,
        },
      ),
    ),
  );
}
