// GeeTest version 4, which draws its own pop-up. The token is its four values as JSON.
document.currentScript.solve = async ({ scriptUrl, siteKey }, { load, signal }) => {
  if (!window.initGeetest4) await load(scriptUrl);
  return new Promise((resolve, reject) => {
    window.initGeetest4({ captchaId: siteKey, product: 'bind', onError: reject }, (captcha) => {
      signal.addEventListener('abort', () => captcha.destroy());
      captcha.onReady(() => signal.aborted || captcha.showCaptcha());
      captcha.onSuccess(() => resolve(JSON.stringify(captcha.getValidate())));
      captcha.onClose(() => resolve(undefined));
      captcha.onError(reject);
    });
  });
};
