# Fill in a copy, and keep it out of version control. With no key, the server refuses to start.
apiVersion: v1
kind: Secret
metadata: {name: affineur}
stringData:
  AFFINEUR_API_KEY: ""
  AFFINEUR_DB: postgresql://USER:PASSWORD@HOST/DATABASE
