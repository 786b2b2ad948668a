import java.io.File;
import java.io.FileOutputStream;
import java.security.KeyStore;

/** FROM PASSWORD KEY_PASSWORD TO: gives a PKCS#12 store's key a password of its own, which keytool won't. */
public final class SetKeyPassword {
  private SetKeyPassword() {}

  public static void main(String[] args) throws Exception {
    char[] password = args[1].toCharArray();
    KeyStore store = KeyStore.getInstance(new File(args[0]), password);
    String alias = store.aliases().nextElement();
    store.setKeyEntry(alias, store.getKey(alias, password), args[2].toCharArray(), store.getCertificateChain(alias));
    try (var out = new FileOutputStream(args[3])) {
      store.store(out, password);
    }
  }
}
