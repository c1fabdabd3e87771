// Results renew themselves while they are in sight.

import { byId, follow, fragment, renew } from "./frame.js";

follow(async () => {
  if (document.hidden) return;
  for (const section of [...(await fragment(`figures${location.search}`)).children]) renew(byId(section.id), section);
});
