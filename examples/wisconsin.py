"""Tell malignant from benign biopsies by nine scores, each an ordered scale from 1 to 10.

`bdiff` codes a score by the steps between its levels. The cooperative lasso drops whole scores,
and favours steps of one sign in those that it keeps.
"""

import formpen
from formpen.datasets import wisconsin

print(formpen.fit("Class ~ bdiff(., levels=1:10) | coop(λ=cv)", wisconsin()))
