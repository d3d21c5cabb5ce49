// Preloaded into the manual's examples, so that the model that they name is a scripted one.

import { customProvider } from "ai";
import { scriptedModel } from "./model.js";

const code = "import pandas as pd; pd.read_csv('orders.csv').head(10).to_csv('orders.csv', index=False)";
globalThis.AI_SDK_DEFAULT_PROVIDER = customProvider({ languageModels: { "provider/model": scriptedModel(code) } });
