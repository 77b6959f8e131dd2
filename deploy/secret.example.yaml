# Fill in a copy, and keep it out of version control. With no key, the server refuses to start.
apiVersion: v1
kind: Secret
metadata: {name: affineur}
stringData:
  # An empty key counts as not given, and opens nothing.
  AFFINEUR_API_KEY: ""  # every right
  AFFINEUR_CLASSIFY_KEY: ""
  AFFINEUR_ANNOTATE_KEY: ""
  AFFINEUR_ADMIN_KEY: ""
  AFFINEUR_COLLECT: "false"  # "true" stores texts of live traffic in the queue
  AFFINEUR_DB: postgresql://USER:PASSWORD@HOST/DATABASE
