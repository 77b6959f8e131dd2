// The page's words, in English and French.

const WORDS = {
  en: {
    otherLanguage: "Français",
    welcome: "Ready to label?",
    welcomeHelp: "You will see one text at a time, starting with those the model finds hardest.",
    name: "Your name",
    start: "Start",
    changeName: "Change name",
    signIn: "Sign in",
    signInHelp: "This server asks for an access key. Your administrator has one for you.",
    key: "Access key",
    wrongKey: "This key is unknown, or does not allow labelling.",
    active: "Worth labelling",
    audit: "Random check",
    pickOne: "Which label fits?",
    pickAll: "Select every label that applies, then confirm.",
    auditHelp: "This text measures the model, so it comes without a suggestion.",
    confirm: "Confirm",
    none: "None of these",
    skip: "Skip",
    skipped: "Skipped",
    undo: "Undo",
    search: (count) => `Search ${count} labels`,
    noMatch: "No label matches.",
    progress: "Progress",
    total: (count) => `of ${count} labelled`,
    yours: "By you",
    accuracy: "Model’s accuracy",
    interval: (count) => `95% interval. Random checks: ${count}.`,
    noAudit: "Known after the first random checks.",
    recent: "Latest answers",
    noRecent: "None yet.",
    trial: "Try the model",
    trialHelp: "Type any text. It is not stored.",
    needsReview: "A person should check this one.",
    loading: "Fetching texts…",
    finished: "Nothing left to label",
    finishedHelp: "New texts will appear here as they arrive.",
    busy: "Nothing for you right now",
    busyHelp: "The remaining texts are being scored, are with other annotators, or were skipped by you.",
    saved: "All saved",
    saving: (count) => `Saving ${count}…`,
    offline: "The server is not answering. Keep this page open: your answers will be sent when it is back.",
    refused: (reason) => `An answer was not saved: ${reason}`,
  },
  fr: {
    otherLanguage: "English",
    welcome: "On commence ?",
    welcomeHelp: "Vous verrez un texte à la fois, en commençant par ceux qui font le plus hésiter le modèle.",
    name: "Votre nom",
    start: "Commencer",
    changeName: "Changer de nom",
    signIn: "Connexion",
    signInHelp: "Ce serveur demande une clé d’accès. La personne qui l’administre vous la donnera.",
    key: "Clé d’accès",
    wrongKey: "Cette clé est inconnue, ou ne permet pas d’étiqueter.",
    active: "À étiqueter",
    audit: "Contrôle au hasard",
    pickOne: "Quelle étiquette convient ?",
    pickAll: "Cochez toutes les étiquettes qui conviennent, puis validez.",
    auditHelp: "Ce texte sert à mesurer le modèle : il vient donc sans suggestion.",
    confirm: "Valider",
    none: "Aucune ne convient",
    skip: "Passer",
    skipped: "Passé",
    undo: "Annuler",
    search: (count) => `Chercher parmi ${count} étiquettes`,
    noMatch: "Aucune étiquette ne correspond.",
    progress: "Avancement",
    total: (count) => `sur ${count} textes`,
    yours: "Par vous",
    accuracy: "Exactitude du modèle",
    interval: (count) => `Intervalle à 95 %. Contrôles : ${count}.`,
    noAudit: "Connue après les premiers contrôles.",
    recent: "Dernières réponses",
    noRecent: "Aucune pour l’instant.",
    trial: "Essayer le modèle",
    trialHelp: "Tapez un texte. Il n’est pas conservé.",
    needsReview: "À faire vérifier par une personne.",
    loading: "Chargement des textes…",
    finished: "Plus rien à étiqueter",
    finishedHelp: "Les nouveaux textes s’afficheront ici dès leur arrivée.",
    busy: "Rien pour vous en ce moment",
    busyHelp: "Les textes restants sont en cours d’analyse ou chez d’autres personnes, ou vous les avez passés.",
    saved: "Tout est enregistré",
    saving: (count) => `Enregistrement (${count})…`,
    offline: "Le serveur ne répond pas. Gardez cette page ouverte : vos réponses partiront à son retour.",
    refused: (reason) => `Une réponse n’a pas été enregistrée : ${reason}`,
  },
};

export let language = localStorage.getItem("affineur.language") ?? (navigator.language.startsWith("fr") ? "fr" : "en");

export function switchLanguage() {
  language = language === "fr" ? "en" : "fr";
  localStorage.setItem("affineur.language", language);
}

export function say(name, ...values) {
  const words = WORDS[language][name];
  return typeof words === "function" ? words(...values) : words;
}

export const number = (value) => value.toLocaleString(language);
export const percent = (share) => share.toLocaleString(language, { style: "percent" });
